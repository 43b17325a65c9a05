//go:build !purego

#include "go_asm.h"
#include "textflag.h"

// DI dst, BX the first vector, R8-R11 codes, AX offset in them, DX their length,
// SI place in the panel, CX tiles left.

// BEGIN takes the panel from AX.
#define BEGIN \
	MOVQ Panel_width(AX), DX; \
	MOVQ Panel_tiles(AX), CX; \
	MOVQ Panel_data(AX), SI; \
	MOVQ Coded_code(BX), R8

// FINISH stores the distances for one register of sums. SI is at the tile's terms.
#define FINISH(off, sum, bias, factor, to) \
	VPSUBD    bias, sum, sum; \
	VCVTDQ2PS sum, sum; \
	VMULPS    off(SI), sum, sum; \
	VMULPS    factor, sum, sum; \
	VADDPS    (off+256)(SI), sum, sum; \
	VMOVUPS   sum, off(to)

// STEP moves on four dimensions, and TILE a tile.
#define STEP ADDQ $256, SI; ADDQ $4, AX; CMPQ AX, DX
#define TILE ADDQ $512, SI; ADDQ $256, DI; DECQ CX

#define EACH(OP) \
	OP(0, Y0); OP(32, Y1); OP(64, Y2); OP(96, Y3); \
	OP(128, Y4); OP(160, Y5); OP(192, Y6); OP(224, Y7)

#define ZERO(off, sum) VPXOR sum, sum, sum
#define STORE(off, sum) FINISH(off, sum, Y11, Y12, DI)
#define PRODUCT(off, sum) \
	VMOVDQU    off(SI), Y9; \
	VPMADDUBSW Y8, Y9, Y9; \
	VPMADDWD   Y10, Y9, Y9; \
	VPADDD     Y9, sum, sum

// func compareSIMD(dst *float32, p *Panel, v *Coded)
TEXT ·compareSIMD(SB), NOSPLIT, $0-24
	MOVQ         dst+0(FP), DI
	MOVQ         p+8(FP), AX
	MOVQ         v+16(FP), BX
	BEGIN
	VPCMPEQW     Y10, Y10, Y10
	VPSRLW       $15, Y10, Y10
	VPBROADCASTD Coded_bias(BX), Y11
	VBROADCASTSS Coded_factor(BX), Y12

tile:
	EACH(ZERO)
	XORQ AX, AX

step:
	VPBROADCASTD (R8)(AX*1), Y8
	EACH(PRODUCT)
	STEP
	JLT          step
	EACH(STORE)
	TILE
	JNZ          tile
	VZEROUPPER
	RET

// With AVX-512 a vector has four sums, and a step's points are in Z16 to Z19.

#define CLEAR(a, b, c, d) VPXORD a, a, a; VPXORD b, b, b; VPXORD c, c, c; VPXORD d, d, d

#define POINTS \
	VMOVDQU32 (SI), Z16; \
	VMOVDQU32 64(SI), Z17; \
	VMOVDQU32 128(SI), Z18; \
	VMOVDQU32 192(SI), Z19

#define ADD(code, a, b, c, d) \
	VPBROADCASTD (code)(AX*1), Z20; \
	VPDPBUSD     Z20, Z16, a; \
	VPDPBUSD     Z20, Z17, b; \
	VPDPBUSD     Z20, Z18, c; \
	VPDPBUSD     Z20, Z19, d

#define OUT(i, to, a, b, c, d) \
	VPBROADCASTD (i*Coded__size+Coded_bias)(BX), Z20; \
	VBROADCASTSS (i*Coded__size+Coded_factor)(BX), Z21; \
	FINISH(0, a, Z20, Z21, to); \
	FINISH(64, b, Z20, Z21, to); \
	FINISH(128, c, Z20, Z21, to); \
	FINISH(192, d, Z20, Z21, to)

// func compareAVX512(dst *float32, p *Panel, v *Coded)
TEXT ·compareAVX512(SB), NOSPLIT, $0-24
	MOVQ dst+0(FP), DI
	MOVQ p+8(FP), AX
	MOVQ v+16(FP), BX
	BEGIN

tile:
	CLEAR(Z0, Z1, Z2, Z3)
	XORQ AX, AX

step:
	POINTS
	ADD(R8, Z0, Z1, Z2, Z3)
	STEP
	JLT step
	OUT(0, DI, Z0, Z1, Z2, Z3)
	TILE
	JNZ tile
	VZEROUPPER
	RET

// func compareFourAVX512(dst *float32, p *Panel, v *Coded)
TEXT ·compareFourAVX512(SB), NOSPLIT, $0-24
	MOVQ dst+0(FP), DI
	MOVQ p+8(FP), AX
	MOVQ v+16(FP), BX
	BEGIN
	MOVQ (1*Coded__size+Coded_code)(BX), R9
	MOVQ (2*Coded__size+Coded_code)(BX), R10
	MOVQ (3*Coded__size+Coded_code)(BX), R11
	MOVQ CX, R12
	SHLQ $8, R12 // the bytes of dst for each vector

tile:
	CLEAR(Z0, Z1, Z2, Z3)
	CLEAR(Z4, Z5, Z6, Z7)
	CLEAR(Z8, Z9, Z10, Z11)
	CLEAR(Z12, Z13, Z14, Z15)
	XORQ AX, AX

step:
	POINTS
	ADD(R8, Z0, Z1, Z2, Z3)
	ADD(R9, Z4, Z5, Z6, Z7)
	ADD(R10, Z8, Z9, Z10, Z11)
	ADD(R11, Z12, Z13, Z14, Z15)
	STEP
	JLT  step
	OUT(0, DI, Z0, Z1, Z2, Z3)
	LEAQ (DI)(R12*1), AX
	OUT(1, AX, Z4, Z5, Z6, Z7)
	ADDQ R12, AX
	OUT(2, AX, Z8, Z9, Z10, Z11)
	ADDQ R12, AX
	OUT(3, AX, Z12, Z13, Z14, Z15)
	TILE
	JNZ  tile
	VZEROUPPER
	RET
