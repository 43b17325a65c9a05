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

// func subtractSIMD(dst, a, b *float32, n int)
TEXT ·subtractSIMD(SB), NOSPLIT, $0-32
	MOVD dst+0(FP), R0
	MOVD a+8(FP), R1
	MOVD b+16(FP), R2
	MOVD n+24(FP), R3

step:
	VLD1.P 16(R1), [V0.S4]
	VLD1.P 16(R2), [V1.S4]
	FSUB4(1, 0, 0)
	VST1.P [V0.S4], 16(R0)
	SUBS   $4, R3
	BGT    step
	RET
