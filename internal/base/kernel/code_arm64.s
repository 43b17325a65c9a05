//go:build !purego

#include "go_asm.h"
#include "textflag.h"
#include "neon_arm64.h"

// func scoreSIMD(dst *float32, p *Probe, codes *int8, terms *Term, at *uint32, n int)
TEXT ·scoreSIMD(SB), NOSPLIT, $0-48
	MOVD  dst+0(FP), R0
	MOVD  p+8(FP), R7
	MOVD  codes+16(FP), R4
	MOVD  terms+24(FP), R6
	MOVD  at+32(FP), R5
	MOVD  n+40(FP), R1
	MOVD  Probe_Code(R7), R2
	MOVD  (Probe_Code+8)(R7), R3
	FMOVS Probe_Offset(R7), F20
	FMOVS Probe_Weight(R7), F21
	FMOVS Probe_Factor(R7), F22

row:
	// F18 = Factor·Scale and F19 = Offset + Weight·Norm.
	MOVWU.P 4(R5), R7
	ADD     R7<<3, R6, R8
	FMOVS   Term_Scale(R8), F18
	FMOVS   Term_Norm(R8), F19
	FMULS   F22, F18
	FMULS   F21, F19
	FADDS   F20, F19
	MADD    R3, R4, R7, R7
	MOVD    R2, R8
	MOVD    R3, R9
	VEOR    V0.B16, V0.B16, V0.B16
	VEOR    V1.B16, V1.B16, V1.B16

step:
	// Two products of values in [-127, 127] fit an int16.
	VLD1.P 32(R7), [V4.B16, V5.B16]
	VLD1.P 32(R8), [V6.B16, V7.B16]
	SMULL8(6, 4, 2)
	SMULL8(7, 5, 3)
	SMLAL2_8(6, 4, 2)
	SMLAL2_8(7, 5, 3)
	SADALP8(2, 0)
	SADALP8(3, 1)
	SUBS   $32, R9
	BGT    step

	VADD    V1.S4, V0.S4, V0.S4
	VADDV   V0.S4, V0
	VMOV    V0.S[0], R7
	SCVTFWS R7, F0
	FMULS   F18, F0
	FADDS   F19, F0
	FMOVS.P F0, 4(R0)
	SUBS    $1, R1
	BGT     row
	RET

// func reachSIMD(v, centre *float32, n int) float32
TEXT ·reachSIMD(SB), NOSPLIT, $0-28
	MOVD v+0(FP), R0
	MOVD centre+8(FP), R1
	MOVD n+16(FP), R2
	VEOR V0.B16, V0.B16, V0.B16

step:
	VLD1.P 16(R0), [V1.S4]
	VLD1.P 16(R1), [V2.S4]
	FSUB4(2, 1, 1)
	FABS4(1, 1)
	VUMAX  V1.S4, V0.S4, V0.S4
	SUBS   $4, R2
	BGT    step
	UMAXV4(0, 0)
	FMOVS  F0, ret+24(FP)
	RET

// func quantiseSIMD(code *int8, v, centre *float32, n int, by float32) int32
TEXT ·quantiseSIMD(SB), NOSPLIT, $0-44
	MOVD  code+0(FP), R3
	MOVD  v+8(FP), R0
	MOVD  centre+16(FP), R1
	MOVD  n+24(FP), R2
	FMOVS by+32(FP), F5
	VDUP  V5.S[0], V5.S4
	VEOR  V0.B16, V0.B16, V0.B16

step:
	VLD1.P  32(R0), [V1.S4, V2.S4]
	VLD1.P  32(R1), [V3.S4, V4.S4]
	FSUB4(3, 1, 1)
	FSUB4(4, 2, 2)
	FMUL4(5, 1, 1)
	FMUL4(5, 2, 2)
	FCVTNS4(1, 1)
	FCVTNS4(2, 2)
	MLA4(1, 1, 0)
	MLA4(2, 2, 0)
	VUZP1   V2.H8, V1.H8, V1.H8
	VUZP1   V1.B16, V1.B16, V1.B16
	FMOVD.P F1, 8(R3)
	SUBS    $8, R2
	BGT     step
	VADDV   V0.S4, V0
	FMOVS   F0, ret+40(FP)
	RET

// func prefetch(rows unsafe.Pointer, size int, at []uint32)
TEXT ·prefetch(SB), NOSPLIT, $0-40
	MOVD rows+0(FP), R0
	MOVD size+8(FP), R1
	MOVD at_base+16(FP), R2
	MOVD at_len+24(FP), R3
	CBZ  R3, done

row:
	MOVWU.P 4(R2), R4
	MADD    R1, R0, R4, R4
	ADD     R1, R4, R5
	AND     $-64, R4

line:
	PRFM (R4), PLDL1KEEP
	ADD  $64, R4
	CMP  R5, R4
	BLO  line
	SUBS $1, R3
	BGT  row

done:
	RET
