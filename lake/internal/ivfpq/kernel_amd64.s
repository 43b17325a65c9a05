//go:build !purego

#include "textflag.h"

// SPLAT sets every 32-bit lane of y, whose low half is x.
#define SPLAT(bits, x, y) MOVL $bits, AX; VMOVD AX, x; VPBROADCASTD x, y

// Gathers are slow on many processors, so a table is read with byte shuffles.
// A shuffle reaches 16 entries and gives zero for a negative index. Each half
// of a table is therefore stored as eight runs of 16, each XORed with the run
// before it. Shuffling run j by code-16j gives zero for the runs past the
// code's own, and the XOR of the others is the entry.

#define LEVELS(off, y) \
	VMOVUPS    off(SI), y; \
	VSUBPS     Y8, y, y; \
	VMULPS     Y9, y, y; \
	VMINPS     Y10, y, y; \
	VADDPS     Y11, y, y; \
	VCVTTPS2DQ y, y

// RUN stores one run. X4 holds the run before it.
#define RUN \
	LEVELS(0, Y0); \
	LEVELS(32, Y1); \
	VPACKUSDW    Y1, Y0, Y0; \
	VEXTRACTI128 $1, Y0, X1; \
	VPACKUSWB    X1, X0, X0; \
	VPSHUFD      $0xd8, X0, X0; \
	VPXOR        X0, X4, X4; \
	VMOVDQU      X4, (DI); \
	VMOVDQA      X0, X4; \
	ADDQ         $64, SI; \
	ADDQ         $16, DI

// func quantizeAVX2(table *[256]byte, values *[256]float32, base, scale, top float32)
TEXT ·quantizeAVX2(SB), NOSPLIT, $0-28
	MOVQ         table+0(FP), DI
	MOVQ         values+8(FP), SI
	VBROADCASTSS base+16(FP), Y8
	VBROADCASTSS scale+20(FP), Y9
	VBROADCASTSS top+24(FP), Y10
	SPLAT(0x3f000000, X11, Y11) // 0.5
	MOVQ         $2, DX

half:
	VPXOR X4, X4, X4
	MOVQ  $8, CX

run:
	RUN
	DECQ CX
	JNZ  run
	DECQ DX
	JNZ  half
	VZEROUPPER
	RET

// SHUFFLE looks Y2 up in a run of the lower half, and Y3 in one of the upper.
#define SHUFFLE(off, low, high) \
	VBROADCASTI128 off(BX), low; \
	VBROADCASTI128 (off+128)(BX), high; \
	VPSHUFB        Y2, low, low; \
	VPSHUFB        Y3, high, high

#define NEXT(off) \
	VPSUBSB Y14, Y2, Y2; \
	VPSUBSB Y14, Y3, Y3; \
	SHUFFLE(off, Y6, Y7); \
	VPXOR   Y6, Y4, Y4; \
	VPXOR   Y7, Y5, Y5

// func lookUpAVX2(out []uint16, tables [][256]byte, codes []byte)
TEXT ·lookUpAVX2(SB), NOSPLIT, $0-72
	MOVQ  out_base+0(FP), DI
	MOVQ  out_len+8(FP), CX
	MOVQ  tables_base+24(FP), DX
	MOVQ  tables_len+32(FP), R8
	MOVQ  codes_base+48(FP), SI
	SPLAT(0x80808080, X13, Y13)
	SPLAT(0x10101010, X14, Y14)
	TESTQ CX, CX
	JZ    done

block:
	VPXOR Y0, Y0, Y0 // the sums of even rows, plus 256 times Y1
	VPXOR Y1, Y1, Y1 // the sums of odd rows
	MOVQ  DX, BX
	MOVQ  R8, AX

subvector:
	PREFETCHT0 1024(SI)
	VMOVDQU    (SI), Y2
	VPXOR      Y13, Y2, Y3
	SHUFFLE(0, Y4, Y5)
	NEXT(16); NEXT(32); NEXT(48); NEXT(64); NEXT(80); NEXT(96); NEXT(112)
	VPXOR      Y5, Y4, Y4
	VPADDW     Y4, Y0, Y0
	VPSRLW     $8, Y4, Y4
	VPADDW     Y4, Y1, Y1
	ADDQ       $32, SI
	ADDQ       $256, BX
	DECQ       AX
	JNZ        subvector

	VPSLLW       $8, Y1, Y2
	VPSUBW       Y2, Y0, Y0
	VPUNPCKLWD   Y1, Y0, Y2
	VPUNPCKHWD   Y1, Y0, Y3
	VMOVDQU      X2, (DI)
	VMOVDQU      X3, 16(DI)
	VEXTRACTI128 $1, Y2, 32(DI)
	VEXTRACTI128 $1, Y3, 48(DI)
	ADDQ         $64, DI
	SUBQ         $32, CX
	JGT          block

done:
	VZEROUPPER
	RET
