//go:build !purego

#include "textflag.h"

// In all four functions SI is the values, DI the selection, CX its length in
// words (not 0) and R8 the flip. Y0 and Y1 hold the bounds. A TEST macro leaves
// in y a mask of the 32 bytes of values at off.

// low <= x && x <= high, both false for NaN.
#define TEST_F64(off, y) \
	VMOVUPD off(SI), y; VCMPPD $0x1D, Y0, y, Y7; VCMPPD $0x12, Y1, y, y; VANDPD Y7, y, y

#define TEST_F32(off, y) \
	VMOVUPS off(SI), y; VCMPPS $0x1D, Y0, y, Y7; VCMPPS $0x12, Y1, y, y; VANDPS Y7, y, y

// x-low > high-low, unsigned: the values outside. AVX2 compares only signed, so
// Y0 is -low and Y1 is high-low, each with its sign bit flipped.
#define TEST_U64(off, y) VPADDQ off(SI), Y0, y; VPCMPGTQ Y1, y, y
#define TEST_U32(off, y) VPADDD off(SI), Y0, y; VPCMPGTD Y1, y, y

// The hardware does not prefetch across pages.
#define AHEAD 2048

// LINE64 and LINE32 put the bits of one cache line of values into AX.
#define LINE64(TEST, off, shift) \
	PREFETCHT0 (off+AHEAD)(SI); \
	TEST(off, Y2); TEST((off+32), Y3); \
	VSHUFPS $0x88, Y3, Y2, Y2; VPERMPD $0xD8, Y2, Y2; \
	VMOVMSKPS Y2, BX; SHLQ $shift, BX; ORQ BX, AX

#define LINE32(TEST, off, shift) \
	PREFETCHT0 (off+AHEAD)(SI); \
	TEST(off, Y2); TEST((off+32), Y3); \
	VMOVMSKPS Y2, BX; SHLQ $shift, BX; ORQ BX, AX; \
	VMOVMSKPS Y3, BX; SHLQ $(shift+8), BX; ORQ BX, AX

#define WORD64(TEST) \
	LINE64(TEST, 0, 0); LINE64(TEST, 64, 8); LINE64(TEST, 128, 16); LINE64(TEST, 192, 24); \
	LINE64(TEST, 256, 32); LINE64(TEST, 320, 40); LINE64(TEST, 384, 48); LINE64(TEST, 448, 56)

#define WORD32(TEST) \
	LINE32(TEST, 0, 0); LINE32(TEST, 64, 16); LINE32(TEST, 128, 32); LINE32(TEST, 192, 48)

#define SWEEP(WORD, TEST, stride) \
loop: \
	MOVQ (DI), DX; TESTQ DX, DX; JZ next; \
	XORL AX, AX; \
	WORD(TEST); \
	XORQ R8, AX; ANDQ DX, AX; MOVQ AX, (DI); \
next: \
	ADDQ $stride, SI; ADDQ $8, DI; DECQ CX; JNZ loop; \
	VZEROUPPER

// func rangeUint32AVX2(values *uint32, sel []uint64, low, high uint32, flip uint64)
TEXT ·rangeUint32AVX2(SB), NOSPLIT, $0-48
	MOVQ values+0(FP), SI
	MOVQ sel_base+8(FP), DI
	MOVQ sel_len+16(FP), CX
	MOVL low+32(FP), AX
	MOVL high+36(FP), BX
	MOVQ flip+40(FP), R8
	NOTQ R8
	SUBL AX, BX
	NEGL AX
	BTCL $31, AX
	BTCL $31, BX
	VMOVD AX, X0
	VMOVD BX, X1
	VPBROADCASTD X0, Y0
	VPBROADCASTD X1, Y1
	SWEEP(WORD32, TEST_U32, 256)
	RET

// func rangeUint64AVX2(values *uint64, sel []uint64, low, high, flip uint64)
TEXT ·rangeUint64AVX2(SB), NOSPLIT, $0-56
	MOVQ values+0(FP), SI
	MOVQ sel_base+8(FP), DI
	MOVQ sel_len+16(FP), CX
	MOVQ low+32(FP), AX
	MOVQ high+40(FP), BX
	MOVQ flip+48(FP), R8
	NOTQ R8
	SUBQ AX, BX
	NEGQ AX
	BTCQ $63, AX
	BTCQ $63, BX
	VMOVQ AX, X0
	VMOVQ BX, X1
	VPBROADCASTQ X0, Y0
	VPBROADCASTQ X1, Y1
	SWEEP(WORD64, TEST_U64, 512)
	RET

// func rangeFloat32AVX2(values *float32, sel []uint64, low, high float32, flip uint64)
TEXT ·rangeFloat32AVX2(SB), NOSPLIT, $0-48
	MOVQ values+0(FP), SI
	MOVQ sel_base+8(FP), DI
	MOVQ sel_len+16(FP), CX
	VBROADCASTSS low+32(FP), Y0
	VBROADCASTSS high+36(FP), Y1
	MOVQ flip+40(FP), R8
	SWEEP(WORD32, TEST_F32, 256)
	RET

// func rangeFloat64AVX2(values *float64, sel []uint64, low, high float64, flip uint64)
TEXT ·rangeFloat64AVX2(SB), NOSPLIT, $0-56
	MOVQ values+0(FP), SI
	MOVQ sel_base+8(FP), DI
	MOVQ sel_len+16(FP), CX
	VBROADCASTSD low+32(FP), Y0
	VBROADCASTSD high+40(FP), Y1
	MOVQ flip+48(FP), R8
	SWEEP(WORD64, TEST_F64, 512)
	RET
