//go:build !purego

#include "go_asm.h"
#include "textflag.h"
#include "neon_arm64.h"

// The bit of each of four rows in a mask.
DATA bits<>+0(SB)/4, $1
DATA bits<>+4(SB)/4, $2
DATA bits<>+8(SB)/4, $4
DATA bits<>+12(SB)/4, $8
GLOBL bits<>(SB), RODATA|NOPTR, $16

// FOUR finishes the four rows whose sums are in V2, and adds their bits to V7.
#define FOUR \
	SCVTF4(2, 2); \
	FMUL4(20, 2, 2); \
	FADD4(24, 2, 2); \
	VLD1.P 16(R8), [V3.S4]; \
	FMUL4(3, 2, 2); \
	VLD1.P 16(R7), [V3.S4]; \
	FADD4(25, 3, 3); \
	FADD4(3, 2, 2); \
	VST1.P [V2.S4], 16(R0); \
	FCMGE4(2, 22, 2); \
	VAND   V6.B16, V2.B16, V2.B16; \
	VORR   V2.B16, V7.B16, V7.B16; \
	VSHL   $4, V6.S4, V6.S4

// func estimateSIMD(dst *Estimates, n int, t *Tables, blocks []Block, limit float32)
//
// R0 dst, R1 blocks left, R2 tables, R3 block, R4 last block, R6 rows, R7 offsets,
// R8 scales, R9 place in the codes, R10 and R11 in the tables, R12 columns left,
// R13 place in the block ahead, R14 rows of that.
TEXT ·estimateSIMD(SB), NOSPLIT, $0-52
	MOVD  dst+0(FP), R0
	MOVD  n+8(FP), R1
	MOVD  t+16(FP), R2
	MOVD  blocks_base+24(FP), R3
	MOVD  blocks_len+32(FP), R4
	FMOVS limit+48(FP), F22
	VDUP  V22.S[0], V22.S4
	FMOVS Tables_slope(R2), F20
	VDUP  V20.S[0], V20.S4
	FMOVS Tables_origin(R2), F21
	MOVD  $bits<>(SB), R5
	VLD1  (R5), [V23.S4]
	VMOVI $15, V19.B16
	SUB   $1, R4
	MOVD  $Block__size, R5
	MADD  R5, R3, R4, R4

block:
	ADD  $(const_Ahead*Block__size), R3, R13
	CMP  R4, R13
	CSEL HI, R4, R13, R13
	MOVD Block_Rows(R13), R14
	MOVD Block_Data(R13), R13
	PRFM (R13), PLDL1KEEP
	ADD  R14<<2, R13
	PRFM (R13), PLDL1KEEP
	ADD  R14<<2, R13
	PRFM (R13), PLDL1KEEP
	ADD  R14<<2, R13
	MOVD Block_Rows(R3), R6
	MOVD Block_Data(R3), R7
	ADD  R6<<2, R7, R8
	ADD  R6<<3, R8, R9
	MOVD Tables_low(R2), R10
	MOVD Tables_high(R2), R11
	MOVD (Tables_low+8)(R2), R12
	VEOR V0.B16, V0.B16, V0.B16
	VEOR V1.B16, V1.B16, V1.B16

#define COLUMN \
	VLD1    (R9), [V2.B16]; \
	ADD     R6, R9; \
	VLD1.P  16(R10), [V4.B16]; \
	VLD1.P  16(R11), [V5.B16]; \
	VUSHR   $4, V2.B16, V3.B16; \
	VAND    V19.B16, V2.B16, V2.B16; \
	VTBL    V2.B16, [V4.B16], V2.B16; \
	VTBL    V3.B16, [V5.B16], V3.B16; \
	VADD    V3.B16, V2.B16, V2.B16; \
	VUADDW  V2.B8, V0.H8, V0.H8; \
	VUADDW2 V2.B16, V1.H8, V1.H8

columns:
	PRFM (R13), PLDL1KEEP
	ADD  R14<<2, R13
	COLUMN
	COLUMN
	COLUMN
	COLUMN
	SUBS $4, R12
	BGT  columns

	FMOVS   Block_Shift(R3), F24
	FADDS   F21, F24
	VDUP    V24.S[0], V24.S4
	FMOVS   Block_Base(R3), F25
	VDUP    V25.S[0], V25.S4
	VMOV    V23.B16, V6.B16
	VEOR    V7.B16, V7.B16, V7.B16
	VUXTL   V0.H4, V2.S4
	FOUR
	VUXTL2  V0.H8, V2.S4
	FOUR
	VUXTL   V1.H4, V2.S4
	FOUR
	VUXTL2  V1.H8, V2.S4
	FOUR
	VADDV   V7.S4, V7
	VMOV    V7.S[0], R5
	MOVD    $-1, R7
	LSL     R6, R7
	BIC     R7, R5
	MOVW.P  R5, 4(R0)
	ADD     $Block__size, R3
	SUBS    $1, R1
	BGT     block
	RET

// TAKE moves four values, and leaves in V4 or V5 those of their bits that are for a minus.
#define TAKE(v, number, bits, out) \
	VAND   V16.B16, v.B16, V2.B16; \
	VCMTST V16.S4, v.S4, out.S4; \
	VAND   bits.B16, out.B16, out.B16; \
	VORR   V17.B16, V2.B16, V2.B16; \
	FSUB4(2, number, number)

// func takeSignsSIMD(signs *byte, values *float32, n int, step float32)
TEXT ·takeSignsSIMD(SB), NOSPLIT, $0-28
	MOVD  signs+0(FP), R0
	MOVD  values+8(FP), R1
	MOVD  n+16(FP), R2
	FMOVS step+24(FP), F17
	VDUP  V17.S[0], V17.S4
	MOVD  $0x80000000, R3
	VDUP  R3, V16.S4
	MOVD  $bits<>(SB), R3
	VLD1  (R3), [V18.S4]
	VSHL  $4, V18.S4, V19.S4

eight:
	VLD1   (R1), [V0.S4, V1.S4]
	TAKE(V0, 0, V18, V4)
	TAKE(V1, 1, V19, V5)
	VST1.P [V0.S4, V1.S4], 32(R1)
	VORR   V5.B16, V4.B16, V4.B16
	VADDV  V4.S4, V4
	VMOV   V4.S[0], R3
	MVN    R3, R3
	MOVB.P R3, 1(R0)
	SUBS   $1, R2
	BGT    eight
	RET

// func mixSIMD(dst, src, weights *float32, n int)
TEXT ·mixSIMD(SB), NOSPLIT, $0-32
	MOVD dst+0(FP), R0
	MOVD src+8(FP), R1
	MOVD weights+16(FP), R2
	MOVD n+24(FP), R3
	ADD  R3<<2, R1, R4
	MOVW $0x3f3504f3, R5 // √½
	VDUP R5, V7.S4

step:
	VLD1.P 16(R1), [V0.S4]
	VLD1.P 16(R4), [V1.S4]
	VLD1.P 16(R2), [V2.S4]
	FMUL4(2, 0, 0)
	FMUL4(7, 1, 1)
	FADD4(1, 0, 2)
	FSUB4(1, 0, 3)
	VST2.P [V2.S4, V3.S4], 32(R0)
	SUBS   $4, R3
	BGT    step
	RET

// func widenSIMD(dst *float32, src *uint16, n int)
TEXT ·widenSIMD(SB), NOSPLIT, $0-24
	MOVD dst+0(FP), R0
	MOVD src+8(FP), R1
	MOVD n+16(FP), R2

step:
	VLD1.P 16(R1), [V0.H8]
	FCVTL4(0, 1)
	FCVTL24(0, 2)
	VST1.P [V1.S4, V2.S4], 32(R0)
	SUBS   $8, R2
	BGT    step
	RET
