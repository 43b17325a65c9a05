// The body of a float32 kernel, given STEP. It takes a row at a time,
// with four sums, which keeps the pipelines full.
//
// R0 dst, R1 rows wanted, R2 q, R3 values in a row, R4 rows, R5 at or nil,
// R6 row number, R7 place in the row, R8 place in q, R9 values left.

	MOVD dst_base+0(FP), R0
	MOVD dst_len+8(FP), R1
	MOVD q_base+24(FP), R2
	MOVD q_len+32(FP), R3
	MOVD rows_base+48(FP), R4
	MOVD at_base+72(FP), R5
	MOVD ZR, R6
	CBZ  R1, done

row:
	MOVD    R6, R7
	CBZ     R5, start
	MOVWU.P 4(R5), R7

start:
	MUL  R3, R7
	ADD  R7<<2, R4, R7
	MOVD R2, R8
	MOVD R3, R9
	VEOR V0.B16, V0.B16, V0.B16
	CMP  $16, R9
	BLT  four
	VEOR V1.B16, V1.B16, V1.B16
	VEOR V2.B16, V2.B16, V2.B16
	VEOR V3.B16, V3.B16, V3.B16

sixteen:
	VLD1.P 64(R7), [V4.S4, V5.S4, V6.S4, V7.S4]
	VLD1.P 64(R8), [V16.S4, V17.S4, V18.S4, V19.S4]
	STEP(4, 16, 0)
	STEP(5, 17, 1)
	STEP(6, 18, 2)
	STEP(7, 19, 3)
	SUB    $16, R9
	CMP    $16, R9
	BGE    sixteen
	FADD4(1, 0, 0)
	FADD4(3, 2, 2)
	FADD4(2, 0, 0)

four:
	CMP    $4, R9
	BLT    one
	VLD1.P 16(R7), [V4.S4]
	VLD1.P 16(R8), [V16.S4]
	STEP(4, 16, 0)
	SUB    $4, R9
	B      four

one:
	// A scalar load clears the other lanes.
	CBZ     R9, fold
	FMOVS.P 4(R7), F4
	FMOVS.P 4(R8), F16
	STEP(4, 16, 0)
	SUB     $1, R9
	B       one

fold:
	FADDP4(0, 0, 0)
	FADDP4(0, 0, 0)
	FMOVS.P F0, 4(R0)
	ADD     $1, R6
	CMP     R1, R6
	BLT     row

done:
	RET
