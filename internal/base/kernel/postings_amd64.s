//go:build !purego

#include "textflag.h"

#define SPLAT(value, to) MOVL value, AX; VPBROADCASTD AX, to

// func unpackRowsAVX512(dst *[PostingRows]uint32, bits []byte, lows *byte, low, base uint32)
TEXT ·unpackRowsAVX512(SB), NOSPLIT, $320-48
	MOVQ dst+0(FP), DI
	MOVQ bits_base+8(FP), SI
	MOVQ bits_len+16(FP), R8
	ADDQ SI, R8

	// The places of the ones go on the stack, in 16 bits.
	VMOVDQU64 ·counting(SB), Z0
	VPMOVZXWD Y0, Z3
	SPLAT($0x00200020, Z1)
	XORQ BX, BX

ones:
	MOVL          (SI), AX
	KMOVD         AX, K1
	VPCOMPRESSW.Z Z0, K1, Z2
	VMOVDQU64     Z2, (SP)(BX*2)
	POPCNTL       AX, AX
	VPADDW        Z1, Z0, Z0
	ADDQ          $4, SI
	ADDQ          AX, BX
	CMPQ          BX, $128
	JGE           found
	CMPQ          SI, R8
	JB            ones

found:
	SPLAT(base+44(FP), Z4)
	MOVL  low+40(FP), CX
	XORQ  BX, BX
	TESTL CX, CX
	JNZ   sparse

dense:
	VPMOVZXWD (SP)(BX*2), Z0
	VPADDD    Z4, Z0, Z0
	VMOVDQU32 Z0, (DI)(BX*4)
	ADDQ      $16, BX
	CMPQ      BX, $128
	JLT       dense
	VZEROUPPER
	RET

sparse:
	// Z6 moves the four bytes that hold each of 16 lows to its lane, Z7 shifts it, and Z8 masks it.
	MOVQ         lows+32(FP), SI
	VPBROADCASTD CX, Z5
	VPMULLD      Z5, Z3, Z7
	VPSRLD       $3, Z7, Z6
	SPLAT($0x01010101, Z0)
	VPMULLD      Z0, Z6, Z6
	SPLAT($0x03020100, Z0)
	VPADDD       Z0, Z6, Z6
	SPLAT($7, Z0)
	VPANDD       Z0, Z7, Z7
	SPLAT($1, Z0)
	VPSLLVD      Z5, Z0, Z8
	VPSUBD       Z0, Z8, Z8
	SPLAT($16, Z9)

join:
	VPMOVZXWD (SP)(BX*2), Z0
	VPSUBD    Z3, Z0, Z0
	VPSLLVD   Z5, Z0, Z0
	VPERMB    (SI), Z6, Z1
	VPSRLVD   Z7, Z1, Z1
	VPANDD    Z8, Z1, Z1
	VPADDD    Z4, Z0, Z0
	VPADDD    Z1, Z0, Z0
	VMOVDQU32 Z0, (DI)(BX*4)
	VPADDD    Z9, Z3, Z3
	LEAQ      (SI)(CX*2), SI
	ADDQ      $16, BX
	CMPQ      BX, $128
	JLT       join
	VZEROUPPER
	RET

// EACH applies OP to the eight registers that hold the counts.
#define EACH(OP) \
	OP(0, Z0); OP(1, Z1); OP(2, Z2); OP(3, Z3); \
	OP(4, Z4); OP(5, Z5); OP(6, Z6); OP(7, Z7)

#define START(i, sum) VMOVDQA32 Z8, sum
#define PLANE(i, sum) KMOVW (2*i)(SI), K1; VPADDD Z8, sum, K1, sum
#define STORE(i, sum) VMOVDQU32 sum, (64*i)(DI)

// func sumPlanesAVX512(dst *[PostingRows]uint32, planes []byte)
TEXT ·sumPlanesAVX512(SB), NOSPLIT, $0-32
	MOVQ dst+0(FP), DI
	MOVQ planes_base+8(FP), SI
	MOVQ planes_len+16(FP), CX
	SPLAT($1, Z8)
	EACH(START)

plane:
	SUBQ   $16, CX
	JLT    done
	EACH(PLANE)
	VPADDD Z8, Z8, Z8
	ADDQ   $16, SI
	JMP    plane

done:
	EACH(STORE)
	VZEROUPPER
	RET
