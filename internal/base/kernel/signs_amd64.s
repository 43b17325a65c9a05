//go:build !purego

#include "go_asm.h"
#include "textflag.h"

// Sixteen set lanes, then sixteen clear: a window on it masks the rows of a block.
DATA rows<>+0(SB)/8, $-1
DATA rows<>+8(SB)/8, $-1
DATA rows<>+16(SB)/8, $-1
DATA rows<>+24(SB)/8, $-1
DATA rows<>+32(SB)/8, $-1
DATA rows<>+40(SB)/8, $-1
DATA rows<>+48(SB)/8, $-1
DATA rows<>+56(SB)/8, $-1
GLOBL rows<>(SB), RODATA|NOPTR, $128

// Both estimates use these registers:
//
// DI dst, R15 blocks left, BX block, R14 last block, R8 and R9 the tables, R10 their
// size, AX offset in them, CX rows, DX the block's data, SI place in its codes,
// R11 place in the block ahead, R12 bytes in four columns of that.

// BEGIN takes the tables from AX and the number of blocks from R14.
#define BEGIN \
	IMULQ $Block__size, R14; \
	LEAQ  -Block__size(BX)(R14*1), R14; \
	MOVQ  Tables_low(AX), R8; \
	MOVQ  Tables_high(AX), R9; \
	MOVQ  (Tables_low+8)(AX), R10; \
	SHLQ  $4, R10

// BLOCK sets the registers for a block, and loads the terms of the one ahead.
#define BLOCK \
	LEAQ       (const_Ahead*Block__size)(BX), R11; \
	CMPQ       R11, R14; \
	CMOVQHI    R14, R11; \
	MOVQ       Block_Rows(R11), R12; \
	MOVQ       Block_Data(R11), R11; \
	SHLQ       $2, R12; \
	PREFETCHT0 (R11); \
	PREFETCHT0 (R11)(R12*1); \
	PREFETCHT0 (R11)(R12*2); \
	LEAQ       (R11)(R12*2), R11; \
	ADDQ       R12, R11; \
	MOVQ       Block_Data(BX), DX; \
	MOVQ       Block_Rows(BX), CX; \
	LEAQ       (CX)(CX*2), SI; \
	LEAQ       (DX)(SI*4), SI; \
	XORQ       AX, AX

// LOOKUP adds the entries for some columns of codes to two sums of 16 bits: all,
// where a row's byte falls in the low or the high half of a lane, and odd, which
// has the high halves alone.
#define LOOKUP(load, and, codes, high, table, nibbles, off, all, odd) \
	VPSRLW  $4, codes, high; \
	and     nibbles, codes, codes; \
	and     nibbles, high, high; \
	load    off(R8)(AX*1), table; \
	VPSHUFB codes, table, codes; \
	load    off(R9)(AX*1), table; \
	VPSHUFB high, table, high; \
	VPADDB  high, codes, codes; \
	VPADDW  codes, all, all; \
	VPSRLW  $8, codes, codes; \
	VPADDW  codes, odd, odd

// SUMS turns Y0 and Y1 of LOOKUP into the sums of rows 0 to 7 and 8 to 15, in X2 and X3.
#define SUMS \
	VEXTRACTI128 $1, Y0, X2; \
	VEXTRACTI128 $1, Y1, X3; \
	VPADDW       X2, X0, X0; \
	VPADDW       X3, X1, X1; \
	VPSLLW       $8, X1, X2; \
	VPSUBW       X2, X0, X0; \
	VPUNPCKLWD   X1, X0, X2; \
	VPUNPCKHWD   X1, X0, X3

// NEXT moves on a block.
#define NEXT \
	PREFETCHT0 -1(R11); \
	ADDQ       $Estimates__size, DI; \
	ADDQ       $Block__size, BX; \
	DECQ       R15

#define PAIR(off) \
	VMOVDQU     (SI), X2; \
	VINSERTI128 $1, (SI)(CX*1), Y2, Y2; \
	LEAQ        (SI)(CX*2), SI; \
	LOOKUP(VMOVDQU, VPAND, Y2, Y3, Y4, Y14, off, Y0, Y1)

// EIGHT finishes eight rows, given the window on rows<> at AX. What lies past the
// terms is masked, since arithmetic on what looks subnormal is slow.
#define EIGHT(sums, off, within) \
	VPMOVZXWD sums, Y0; \
	VCVTDQ2PS Y0, Y0; \
	VMULPS    Y13, Y0, Y0; \
	VADDPS    Y5, Y0, Y0; \
	VMOVDQU   off(AX), Y7; \
	VANDPS    off(DX)(CX*4), Y7, Y1; \
	VMULPS    Y1, Y0, Y0; \
	VANDPS    off(DX), Y7, Y1; \
	VADDPS    Y6, Y1, Y1; \
	VADDPS    Y1, Y0, Y0; \
	VMOVUPS   Y0, off(DI); \
	VCMPPS    $2, Y11, Y0, Y0; \
	VANDPS    Y7, Y0, Y0; \
	VMOVMSKPS Y0, within

// func estimateSIMD(dst *Estimates, n int, t *Tables, blocks []Block, limit float32)
TEXT ·estimateSIMD(SB), NOSPLIT, $0-52
	MOVQ         dst+0(FP), DI
	MOVQ         n+8(FP), R15
	MOVQ         t+16(FP), AX
	MOVQ         blocks_base+24(FP), BX
	MOVQ         blocks_len+32(FP), R14
	VBROADCASTSS limit+48(FP), Y11
	VBROADCASTSS Tables_origin(AX), Y12
	VBROADCASTSS Tables_slope(AX), Y13
	BEGIN
	MOVL         $15, AX
	VMOVD        AX, X14
	VPBROADCASTB X14, Y14

block:
	BLOCK
	VPXOR Y0, Y0, Y0
	VPXOR Y1, Y1, Y1

columns:
	PREFETCHT0 (R11)
	ADDQ       R12, R11
	PAIR(0)
	PAIR(32)
	ADDQ       $64, AX
	CMPQ       AX, R10
	JLT        columns

	SUMS
	VBROADCASTSS Block_Shift(BX), Y5
	VADDPS       Y12, Y5, Y5
	VBROADCASTSS Block_Base(BX), Y6
	LEAQ         rows<>+64(SB), AX
	LEAQ         (CX*4), SI
	SUBQ         SI, AX
	EIGHT(X2, 0, R13)
	EIGHT(X3, 32, SI)
	SHLL         $8, SI
	ORL          R13, SI
	MOVL         SI, Estimates_Within(DI)
	NEXT
	JNZ          block
	VZEROUPPER
	RET

// func estimateAVX512(dst *Estimates, n int, t *Tables, blocks []Block, limit float32)
TEXT ·estimateAVX512(SB), NOSPLIT, $0-52
	MOVQ         dst+0(FP), DI
	MOVQ         n+8(FP), R15
	MOVQ         t+16(FP), AX
	MOVQ         blocks_base+24(FP), BX
	MOVQ         blocks_len+32(FP), R14
	VBROADCASTSS limit+48(FP), Z11
	VBROADCASTSS Tables_origin(AX), Z12
	VBROADCASTSS Tables_slope(AX), Z13
	BEGIN
	MOVL         $15, AX
	VPBROADCASTB AX, Z14
	LEAQ         ·spreads(SB), R13

block:
	BLOCK
	MOVQ      CX, AX
	SHLQ      $6, AX
	VMOVDQU64 (R13)(AX*1), Z10
	XORQ      AX, AX
	VPXOR     Y0, Y0, Y0
	VPXOR     Y1, Y1, Y1

columns:
	PREFETCHT0 (R11)
	ADDQ       R12, R11
	VPERMB     (SI), Z10, Z2
	LEAQ       (SI)(CX*4), SI
	LOOKUP(VMOVDQU64, VPANDD, Z2, Z3, Z4, Z14, 0, Z0, Z1)
	ADDQ       $64, AX
	CMPQ       AX, R10
	JLT        columns

	VEXTRACTI64X4 $1, Z0, Y2
	VEXTRACTI64X4 $1, Z1, Y3
	VPADDW        Y2, Y0, Y0
	VPADDW        Y3, Y1, Y1
	SUMS
	VINSERTI128   $1, X3, Y2, Y2
	VPMOVZXWD     Y2, Z0
	VCVTDQ2PS     Z0, Z0
	MOVL          $1, AX
	SHLL          CX, AX
	DECL          AX
	KMOVW         AX, K1
	VMULPS        Z13, Z0, Z0
	VADDPS.BCST   Block_Shift(BX), Z12, Z5
	VADDPS        Z5, Z0, Z0
	VMOVUPS.Z     (DX)(CX*4), K1, Z1
	VMULPS        Z1, Z0, Z0
	VMOVUPS.Z     (DX), K1, Z1
	VADDPS.BCST   Block_Base(BX), Z1, Z1
	VADDPS        Z1, Z0, Z0
	VMOVUPS       Z0, (DI)
	VCMPPS        $2, Z11, Z0, K1, K2
	KMOVW         K2, AX
	MOVL          AX, Estimates_Within(DI)
	NEXT
	JNZ           block
	VZEROUPPER
	RET

// func takeSignsSIMD(signs *byte, values *float32, n int, step float32)
TEXT ·takeSignsSIMD(SB), NOSPLIT, $0-28
	MOVQ         signs+0(FP), DI
	MOVQ         values+8(FP), SI
	MOVQ         n+16(FP), CX
	LEAQ         step+24(FP), AX
	VBROADCASTSS (AX), Y2
	VPCMPEQD     Y3, Y3, Y3
	VPSLLD       $31, Y3, Y3

eight:
	VMOVUPS   (SI), Y0
	VMOVMSKPS Y0, AX
	VANDPS    Y3, Y0, Y1
	VORPS     Y2, Y1, Y1
	VSUBPS    Y1, Y0, Y0
	VMOVUPS   Y0, (SI)
	NOTL      AX
	MOVB      AX, (DI)
	ADDQ      $32, SI
	INCQ      DI
	DECQ      CX
	JNZ       eight
	VZEROUPPER
	RET

// func mixSIMD(dst, src, weights *float32, n int)
TEXT ·mixSIMD(SB), NOSPLIT, $0-32
	MOVQ         dst+0(FP), DI
	MOVQ         src+8(FP), SI
	MOVQ         weights+16(FP), BX
	MOVQ         n+24(FP), CX
	LEAQ         (SI)(CX*4), DX
	MOVL         $0x3f3504f3, AX // √½
	VMOVD        AX, X7
	VBROADCASTSS X7, Y7
	XORQ         AX, AX

step:
	VMOVUPS    (SI)(AX*4), Y0
	VMULPS     (BX)(AX*4), Y0, Y0
	VMULPS     (DX)(AX*4), Y7, Y1
	VADDPS     Y1, Y0, Y2
	VSUBPS     Y1, Y0, Y3
	VUNPCKLPS  Y3, Y2, Y0
	VUNPCKHPS  Y3, Y2, Y1
	VPERM2F128 $0x20, Y1, Y0, Y2
	VPERM2F128 $0x31, Y1, Y0, Y3
	VMOVUPS    Y2, (DI)(AX*8)
	VMOVUPS    Y3, 32(DI)(AX*8)
	ADDQ       $8, AX
	CMPQ       AX, CX
	JLT        step
	VZEROUPPER
	RET

// func widenSIMD(dst *float32, src *uint16, n int)
TEXT ·widenSIMD(SB), NOSPLIT, $0-24
	MOVQ dst+0(FP), DI
	MOVQ src+8(FP), SI
	MOVQ n+16(FP), CX
	XORQ AX, AX

step:
	VCVTPH2PS (SI)(AX*2), Y0
	VMOVUPS   Y0, (DI)(AX*4)
	ADDQ      $8, AX
	CMPQ      AX, CX
	JLT       step
	VZEROUPPER
	RET
