// The body of a float32 kernel, given STEP. It takes four rows at a time, then
// single rows. Either way a row has two sums, which are folded in one order.
//
// DI dst, CX rows left, SI q, DX bytes in a row, BX rows, R12 at or nil,
// R13 row number, R8-R11 current rows, AX offset in them, R14 end of the
// 64-byte steps, Y15 mask for the last values.

	MOVQ dst_base+0(FP), DI
	MOVQ dst_len+8(FP), CX
	MOVQ q_base+24(FP), SI
	MOVQ q_len+32(FP), DX
	MOVQ rows_base+48(FP), BX
	MOVQ at_base+72(FP), R12
	XORQ R13, R13
	SHLQ $2, DX
	MOVQ DX, R14
	ANDQ $-64, R14
	MOVQ DX, AX
	ANDQ $31, AX
	LEAQ lanes<>+32(SB), R8
	SUBQ AX, R8
	VMOVDQU (R8), Y15

four:
	CMPQ CX, $4
	JLT  one
	ROW(R8)
	ROW(R9)
	ROW(R10)
	ROW(R11)
	VXORPS Y0, Y0, Y0
	VXORPS Y1, Y1, Y1
	VXORPS Y2, Y2, Y2
	VXORPS Y3, Y3, Y3
	XORQ   AX, AX
	TESTQ  R14, R14
	JZ     four8
	VXORPS Y4, Y4, Y4
	VXORPS Y5, Y5, Y5
	VXORPS Y6, Y6, Y6
	VXORPS Y7, Y7, Y7

four16:
	VMOVUPS (SI)(AX*1), Y8
	VMOVUPS 32(SI)(AX*1), Y9
	STEP((R8)(AX*1), Y8, Y0)
	STEP((R9)(AX*1), Y8, Y1)
	STEP((R10)(AX*1), Y8, Y2)
	STEP((R11)(AX*1), Y8, Y3)
	STEP(32(R8)(AX*1), Y9, Y4)
	STEP(32(R9)(AX*1), Y9, Y5)
	STEP(32(R10)(AX*1), Y9, Y6)
	STEP(32(R11)(AX*1), Y9, Y7)
	ADDQ   $64, AX
	CMPQ   AX, R14
	JLT    four16
	VADDPS Y4, Y0, Y0
	VADDPS Y5, Y1, Y1
	VADDPS Y6, Y2, Y2
	VADDPS Y7, Y3, Y3

four8:
	TESTQ   $32, DX
	JZ      fourLast
	VMOVUPS (SI)(AX*1), Y8
	STEP((R8)(AX*1), Y8, Y0)
	STEP((R9)(AX*1), Y8, Y1)
	STEP((R10)(AX*1), Y8, Y2)
	STEP((R11)(AX*1), Y8, Y3)
	ADDQ    $32, AX

fourLast:
	TESTQ      $31, DX
	JZ         fourFold
	VMASKMOVPS (SI)(AX*1), Y15, Y8
	LAST(R8, Y0)
	LAST(R9, Y1)
	LAST(R10, Y2)
	LAST(R11, Y3)

fourFold:
	VHADDPS      Y1, Y0, Y0
	VHADDPS      Y3, Y2, Y2
	VHADDPS      Y2, Y0, Y0
	VEXTRACTF128 $1, Y0, X1
	VADDPS       X1, X0, X0
	VMOVUPS      X0, (DI)
	ADDQ         $16, DI
	SUBQ         $4, CX
	JMP          four

one:
	TESTQ  CX, CX
	JZ     done
	ROW(R8)
	VXORPS Y0, Y0, Y0
	XORQ   AX, AX
	TESTQ  R14, R14
	JZ     one8
	VXORPS Y4, Y4, Y4

one16:
	VMOVUPS (SI)(AX*1), Y8
	VMOVUPS 32(SI)(AX*1), Y9
	STEP((R8)(AX*1), Y8, Y0)
	STEP(32(R8)(AX*1), Y9, Y4)
	ADDQ    $64, AX
	CMPQ    AX, R14
	JLT     one16
	VADDPS  Y4, Y0, Y0

one8:
	TESTQ   $32, DX
	JZ      oneLast
	VMOVUPS (SI)(AX*1), Y8
	STEP((R8)(AX*1), Y8, Y0)
	ADDQ    $32, AX

oneLast:
	TESTQ      $31, DX
	JZ         oneFold
	VMASKMOVPS (SI)(AX*1), Y15, Y8
	LAST(R8, Y0)

oneFold:
	VHADDPS      Y0, Y0, Y0
	VHADDPS      Y0, Y0, Y0
	VEXTRACTF128 $1, Y0, X1
	VADDPS       X1, X0, X0
	VMOVSS       X0, (DI)
	ADDQ         $4, DI
	DECQ         CX
	JMP          one

done:
	VZEROUPPER
	RET
