//go:build !purego

#include "textflag.h"

// Eight set lanes, then eight clear: a window on it masks the end of a row.
DATA lanes<>+0(SB)/8, $-1
DATA lanes<>+8(SB)/8, $-1
DATA lanes<>+16(SB)/8, $-1
DATA lanes<>+24(SB)/8, $-1
GLOBL lanes<>(SB), RODATA|NOPTR, $64

// ROW points reg at the next row.
#define ROW(reg) \
	MOVQ  R13, reg; \
	INCQ  R13; \
	TESTQ R12, R12; \
	JZ    3(PC); \
	MOVL  (R12), reg; \
	ADDQ  $4, R12; \
	IMULQ DX, reg; \
	ADDQ  BX, reg

// LAST is STEP on the masked end of a row.
#define LAST(reg, sum) \
	VMASKMOVPS (reg)(AX*1), Y15, Y11; \
	STEP(Y11, Y8, sum)

// func l2SIMD(dst, q, rows []float32, at []uint32)
TEXT ·l2SIMD(SB), NOSPLIT, $0-96
#define STEP(x, q, sum) VSUBPS x, q, Y10; VFMADD231PS Y10, Y10, sum
#include "rows_amd64.h"
#undef STEP

// func dotSIMD(dst, q, rows []float32, at []uint32)
TEXT ·dotSIMD(SB), NOSPLIT, $0-96
#define STEP(x, q, sum) VFMADD231PS x, q, sum
#include "rows_amd64.h"

// func subtractSIMD(dst, a, b *float32, n int)
TEXT ·subtractSIMD(SB), NOSPLIT, $0-32
	MOVQ dst+0(FP), DI
	MOVQ a+8(FP), SI
	MOVQ b+16(FP), BX
	MOVQ n+24(FP), CX
	XORQ AX, AX

step:
	VMOVUPS (SI)(AX*4), Y0
	VSUBPS  (BX)(AX*4), Y0, Y0
	VMOVUPS Y0, (DI)(AX*4)
	ADDQ    $8, AX
	CMPQ    AX, CX
	JLT     step
	VZEROUPPER
	RET
