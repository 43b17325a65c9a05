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

// EQUAL shifts into BX a bit for each of eight values that is the minimum.
#define EQUAL(off) \
	VCMPPS    $0, off(SI)(AX*4), Y0, Y1; \
	VMOVMSKPS Y1, DX; \
	SHLQ      $8, BX; \
	ORQ       DX, BX

// In this order a NaN leaves the minimum alone.
#define LESSER(off, min) VMOVUPS off(SI)(AX*4), Y4; VMINPS min, Y4, min

// func leastAVX2(values []float32) int
TEXT ·leastAVX2(SB), NOSPLIT, $0-32
	MOVQ    values_base+0(FP), SI
	MOVQ    values_len+8(FP), CX
	SPLAT(0x7f800000, X0, Y0)
	VMOVAPS Y0, Y1
	VMOVAPS Y0, Y2
	VMOVAPS Y0, Y3
	XORQ    AX, AX

reduce:
	LESSER(0, Y0); LESSER(32, Y1); LESSER(64, Y2); LESSER(96, Y3)
	LESSER(128, Y0); LESSER(160, Y1); LESSER(192, Y2); LESSER(224, Y3)
	ADDQ $64, AX
	CMPQ AX, CX
	JLT  reduce

	// Spread the minimum over all lanes, then find its first place, a tile at a time.
	VMINPS     Y1, Y0, Y0
	VMINPS     Y3, Y2, Y2
	VMINPS     Y2, Y0, Y0
	VPERM2F128 $1, Y0, Y0, Y1
	VMINPS     Y1, Y0, Y0
	VPERMILPS  $0x4e, Y0, Y1
	VMINPS     Y1, Y0, Y0
	VPERMILPS  $0xb1, Y0, Y1
	VMINPS     Y1, Y0, Y0
	XORQ       AX, AX
	XORQ       BX, BX

find:
	EQUAL(224); EQUAL(192); EQUAL(160); EQUAL(128)
	EQUAL(96); EQUAL(64); EQUAL(32); EQUAL(0)
	JNZ  found
	ADDQ $64, AX
	CMPQ AX, CX
	JLT  find
	XORQ AX, AX
	JMP  done

found:
	BSFQ BX, BX
	ADDQ BX, AX

done:
	MOVQ AX, ret+24(FP)
	VZEROUPPER
	RET
