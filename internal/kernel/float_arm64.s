//go:build !purego

#include "textflag.h"
#include "neon_arm64.h"

// func l2SIMD(dst, q, rows []float32, at []uint32)
TEXT ·l2SIMD(SB), NOSPLIT, $0-96
#define STEP(x, q, sum) FSUB4(x, q, x); FMLA4(x, x, sum)
#include "rows_arm64.h"
#undef STEP

// func dotSIMD(dst, q, rows []float32, at []uint32)
TEXT ·dotSIMD(SB), NOSPLIT, $0-96
#define STEP(x, q, sum) FMLA4(x, q, sum)
#include "rows_arm64.h"
