//go:build !purego

#include "go_asm.h"
#include "textflag.h"
#include "neon_arm64.h"

// EACH applies OP to the sixteen sums of a tile, four at a time.
#define EACH(OP) OP(0, 1, 2, 3); OP(4, 5, 6, 7); OP(8, 9, 10, 11); OP(12, 13, 14, 15)

// The sums start from minus the bias, in V21.
#define MOVE(n, d) OP3(0x4ea01c00, n, n, d)
#define START(a, b, c, d) MOVE(21, a); MOVE(21, b); MOVE(21, c); MOVE(21, d)

#define PRODUCT(a, b, c, d) \
	VLD1.P 64(R4), [V16.B16, V17.B16, V18.B16, V19.B16]; \
	SDOT4(20, 16, a); SDOT4(20, 17, b); SDOT4(20, 18, c); SDOT4(20, 19, d)

#define SCALE(scale, sum) SCVTF4(sum, sum); FMUL4(scale, sum, sum); FMUL4(22, sum, sum)
#define SCALES(a, b, c, d) \
	VLD1.P 64(R4), [V16.S4, V17.S4, V18.S4, V19.S4]; \
	SCALE(16, a); SCALE(17, b); SCALE(18, c); SCALE(19, d)

#define STORE(a, b, c, d) \
	VLD1.P 64(R4), [V16.S4, V17.S4, V18.S4, V19.S4]; \
	FADD4(a, 16, 16); FADD4(b, 17, 17); FADD4(c, 18, 18); FADD4(d, 19, 19); \
	VST1.P [V16.S4, V17.S4, V18.S4, V19.S4], 64(R0)

// func compareSIMD(dst *float32, p *Panel, v *Coded)
TEXT ·compareSIMD(SB), NOSPLIT, $0-24
	MOVD  dst+0(FP), R0
	MOVD  p+8(FP), R1
	MOVD  v+16(FP), R2
	MOVD  Panel_tiles(R1), R3
	MOVD  Panel_data(R1), R4
	MOVW  Coded_bias(R2), R5
	NEG   R5, R5
	VDUP  R5, V21.S4
	FMOVS Coded_factor(R2), F22
	VDUP  V22.S[0], V22.S4

tile:
	EACH(START)
	MOVD Coded_code(R2), R5
	MOVD Panel_width(R1), R6

step:
	VLD1R.P 4(R5), [V20.S4]
	EACH(PRODUCT)
	SUBS    $4, R6
	BGT     step
	EACH(SCALES)
	EACH(STORE)
	SUBS    $1, R3
	BGT     tile
	RET
