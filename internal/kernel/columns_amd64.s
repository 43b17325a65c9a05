//go:build !purego

#include "textflag.h"

// EACH applies OP to the eight accumulators that hold one tile.
#define EACH(OP) \
	OP(0, Y0); OP(32, Y1); OP(64, Y2); OP(96, Y3); \
	OP(128, Y4); OP(160, Y5); OP(192, Y6); OP(224, Y7)

#define ZERO(off, acc) VXORPS acc, acc, acc
#define STORE(off, acc) VMOVUPS acc, off(DI)
#define SQUARE(off, acc) VSUBPS off(BX), Y8, Y9; VFMADD231PS Y9, Y9, acc
#define NEGDOT(off, acc) VFNMADD231PS off(BX), Y8, acc

// TILES fills the CX floats at DI from the R8 coordinates at SI and the
// columns at DX.
#define TILES(OP) \
	LEAQ (CX*4), R9; \
tile: \
	EACH(ZERO); \
	MOVQ DX, BX; \
	XORQ AX, AX; \
coordinate: \
	VBROADCASTSS (SI)(AX*4), Y8; \
	EACH(OP); \
	ADDQ R9, BX; \
	INCQ AX; \
	CMPQ AX, R8; \
	JLT  coordinate; \
	EACH(STORE); \
	ADDQ $256, DI; \
	ADDQ $256, DX; \
	SUBQ $64, CX; \
	JGT  tile; \
	VZEROUPPER

// func columnsL2AVX2(dst, x, columns []float32)
TEXT ·columnsL2AVX2(SB), NOSPLIT, $0-72
	MOVQ dst_base+0(FP), DI
	MOVQ dst_len+8(FP), CX
	MOVQ x_base+24(FP), SI
	MOVQ x_len+32(FP), R8
	MOVQ columns_base+48(FP), DX
	TILES(SQUARE)
	RET

// func columnsDotAVX2(dst, x, columns []float32)
TEXT ·columnsDotAVX2(SB), NOSPLIT, $0-72
	MOVQ dst_base+0(FP), DI
	MOVQ dst_len+8(FP), CX
	MOVQ x_base+24(FP), SI
	MOVQ x_len+32(FP), R8
	MOVQ columns_base+48(FP), DX
	TILES(NEGDOT)
	RET

// SPLAT sets every 32-bit lane of y, whose low half is x.
#define SPLAT(bits, x, y) MOVL $bits, AX; VMOVD AX, x; VPBROADCASTD x, y

// func leastAVX2(values []float32) int
TEXT ·leastAVX2(SB), NOSPLIT, $0-32
	MOVQ    values_base+0(FP), SI
	MOVQ    values_len+8(FP), CX
	SPLAT(0x7f800000, X0, Y0)
	VMOVAPS Y0, Y1
	XORQ    AX, AX

reduce:
	VMOVUPS (SI)(AX*4), Y2
	VMOVUPS 32(SI)(AX*4), Y3
	VMINPS  Y0, Y2, Y0 // in this order a NaN leaves Y0 alone
	VMINPS  Y1, Y3, Y1
	ADDQ    $16, AX
	CMPQ    AX, CX
	JLT     reduce

	// Spread the minimum over all lanes, then find its first place.
	VMINPS     Y1, Y0, Y0
	VPERM2F128 $1, Y0, Y0, Y1
	VMINPS     Y1, Y0, Y0
	VPERMILPS  $0x4e, Y0, Y1
	VMINPS     Y1, Y0, Y0
	VPERMILPS  $0xb1, Y0, Y1
	VMINPS     Y1, Y0, Y0
	XORQ       AX, AX

find:
	VCMPPS    $0, (SI)(AX*4), Y0, Y1
	VMOVMSKPS Y1, BX
	TESTL     BX, BX
	JNZ       found
	ADDQ      $8, AX
	CMPQ      AX, CX
	JLT       find
	XORQ      AX, AX
	JMP       done

found:
	BSFL BX, BX
	ADDQ BX, AX

done:
	MOVQ AX, ret+24(FP)
	VZEROUPPER
	RET
