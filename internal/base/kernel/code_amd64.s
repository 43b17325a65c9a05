//go:build !purego

#include "go_asm.h"
#include "textflag.h"

// PICK loads at[min(i, n-1)], so that the last row fills a short group.
#define PICK(i, reg) \
	LEAQ    (4*i)(R12), reg; \
	CMPQ    reg, CX; \
	CMOVQHI CX, reg; \
	MOVL    (reg), reg

// STEP adds 32 products to sum. VPMADDUBSW wants one side unsigned, so the
// probe (Y4) gives its signs to the row and is used by magnitude (Y5).
#define STEP(reg, sum) \
	VMOVDQU    (reg)(AX*1), Y6; \
	VPSIGNB    Y4, Y6, Y6; \
	VPMADDUBSW Y6, Y5, Y6; \
	VPMADDWD   Y14, Y6, Y6; \
	VPADDD     Y6, sum, sum

// func scoreSIMD(dst *float32, p *Probe, codes *int8, terms *Term, at *uint32, n int)
TEXT ·scoreSIMD(SB), NOSPLIT, $0-48
	MOVQ         dst+0(FP), DI
	MOVQ         p+8(FP), AX
	MOVQ         codes+16(FP), BX
	MOVQ         terms+24(FP), R13
	MOVQ         at+32(FP), R12
	MOVQ         n+40(FP), CX
	LEAQ         -4(R12)(CX*4), CX
	MOVQ         Probe_Code(AX), SI
	MOVQ         (Probe_Code+8)(AX), DX
	VBROADCASTSS Probe_Offset(AX), X11
	VBROADCASTSS Probe_Weight(AX), X12
	VBROADCASTSS Probe_Factor(AX), X13
	VPCMPEQW     Y14, Y14, Y14
	VPSRLW       $15, Y14, Y14

group:
	MOVL (R12), R8
	PICK(1, R9)
	PICK(2, R10)
	PICK(3, R11)

	// X9 = Factor·Scale and X10 = Offset + Weight·Norm, for the four rows.
	VMOVQ   (R13)(R8*8), X7
	VMOVHPS (R13)(R9*8), X7, X7
	VMOVQ   (R13)(R10*8), X8
	VMOVHPS (R13)(R11*8), X8, X8
	VSHUFPS $0x88, X8, X7, X9
	VSHUFPS $0xdd, X8, X7, X10
	VMULPS  X13, X9, X9
	VMULPS  X12, X10, X10
	VADDPS  X11, X10, X10

	IMULQ DX, R8
	IMULQ DX, R9
	IMULQ DX, R10
	IMULQ DX, R11
	ADDQ  BX, R8
	ADDQ  BX, R9
	ADDQ  BX, R10
	ADDQ  BX, R11
	VPXOR Y0, Y0, Y0
	VPXOR Y1, Y1, Y1
	VPXOR Y2, Y2, Y2
	VPXOR Y3, Y3, Y3
	XORQ  AX, AX

step:
	VMOVDQU (SI)(AX*1), Y4
	VPABSB  Y4, Y5
	STEP(R8, Y0)
	STEP(R9, Y1)
	STEP(R10, Y2)
	STEP(R11, Y3)
	ADDQ    $32, AX
	CMPQ    AX, DX
	JLT     step

	VPHADDD      Y1, Y0, Y0
	VPHADDD      Y3, Y2, Y2
	VPHADDD      Y2, Y0, Y0
	VEXTRACTI128 $1, Y0, X1
	VPADDD       X1, X0, X0
	VCVTDQ2PS    X0, X0
	VMULPS       X9, X0, X0
	VADDPS       X10, X0, X0
	VMOVUPS      X0, (DI)
	ADDQ         $16, DI
	ADDQ         $16, R12
	CMPQ         R12, CX
	JLS          group
	VZEROUPPER
	RET

// FOLD combines the eight lanes of Y0 into the first.
#define FOLD(op) \
	VEXTRACTI128 $1, Y0, X1; \
	op           X1, X0, X0; \
	VPSHUFD      $0x4e, X0, X1; \
	op           X1, X0, X0; \
	VPSHUFD      $0xb1, X0, X1; \
	op           X1, X0, X0

// func reachSIMD(v, centre *float32, n int) float32
TEXT ·reachSIMD(SB), NOSPLIT, $0-28
	MOVQ     v+0(FP), SI
	MOVQ     centre+8(FP), BX
	MOVQ     n+16(FP), CX
	VPCMPEQD Y2, Y2, Y2
	VPSRLD   $1, Y2, Y2
	VPXOR    Y0, Y0, Y0
	XORQ     AX, AX

step:
	VMOVUPS (SI)(AX*4), Y1
	VSUBPS  (BX)(AX*4), Y1, Y1
	VPAND   Y2, Y1, Y1
	VPMAXUD Y1, Y0, Y0
	ADDQ    $8, AX
	CMPQ    AX, CX
	JLT     step
	FOLD(VPMAXUD)
	VZEROUPPER
	MOVSS   X0, ret+24(FP)
	RET

// func quantiseSIMD(code *int8, v, centre *float32, n int, by float32) int32
TEXT ·quantiseSIMD(SB), NOSPLIT, $0-44
	MOVQ         code+0(FP), DI
	MOVQ         v+8(FP), SI
	MOVQ         centre+16(FP), BX
	MOVQ         n+24(FP), CX
	LEAQ         by+32(FP), AX
	VBROADCASTSS (AX), Y3
	VPXOR        Y0, Y0, Y0
	XORQ         AX, AX

step:
	VMOVUPS      (SI)(AX*4), Y1
	VSUBPS       (BX)(AX*4), Y1, Y1
	VMULPS       Y3, Y1, Y1
	VCVTPS2DQ    Y1, Y1
	VPMULLD      Y1, Y1, Y2
	VPADDD       Y2, Y0, Y0
	VEXTRACTI128 $1, Y1, X2
	VPACKSSDW    X2, X1, X1
	VPACKSSWB    X1, X1, X1
	VMOVQ        X1, (DI)(AX*1)
	ADDQ         $8, AX
	CMPQ         AX, CX
	JLT          step
	FOLD(VPADDD)
	VMOVD        X0, AX
	VZEROUPPER
	MOVL         AX, ret+40(FP)
	RET

// func prefetch(rows unsafe.Pointer, size int, at []uint32)
TEXT ·prefetch(SB), NOSPLIT, $0-40
	MOVQ  rows+0(FP), BX
	MOVQ  size+8(FP), DX
	MOVQ  at_base+16(FP), SI
	MOVQ  at_len+24(FP), CX
	TESTQ CX, CX
	JZ    done

row:
	MOVL  (SI), AX
	IMULQ DX, AX
	ADDQ  BX, AX
	LEAQ  (AX)(DX*1), DI
	ANDQ  $-64, AX

line:
	PREFETCHT0 (AX)
	ADDQ       $64, AX
	CMPQ       AX, DI
	JCS        line
	ADDQ       $4, SI
	DECQ       CX
	JNZ        row

done:
	RET
