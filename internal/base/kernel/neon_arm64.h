// NEON instructions that the Go assembler lacks. Arguments are register numbers,
// in Go's order: sources first, reversed, and the destination last.

#define OP3(code, m, n, d) WORD $(code | (m)<<16 | (n)<<5 | (d))

// On four float32 or int32 lanes.
#define FADD4(m, n, d)  OP3(0x4e20d400, m, n, d)
#define FSUB4(m, n, d)  OP3(0x4ea0d400, m, n, d)
#define FMUL4(m, n, d)  OP3(0x6e20dc00, m, n, d)
#define FMLA4(m, n, d)  OP3(0x4e20cc00, m, n, d)
#define MLA4(m, n, d)   OP3(0x4ea09400, m, n, d)
#define FADDP4(m, n, d) OP3(0x6e20d400, m, n, d)
#define FABS4(n, d)     OP3(0x4ea0f800, 0, n, d)
#define FCVTNS4(n, d)   OP3(0x4e21a800, 0, n, d)
#define UMAXV4(n, d)    OP3(0x6eb0a800, 0, n, d)

// Products of the low or high eight int8 lanes, as int16.
#define SMULL8(m, n, d)   OP3(0x0e20c000, m, n, d)
#define SMLAL2_8(m, n, d) OP3(0x4e208000, m, n, d)

// Adds pairs of int16 lanes to int32 lanes.
#define SADALP8(n, d) OP3(0x4e606800, 0, n, d)

// int32 lanes to float32, and the low or high four float16 lanes.
#define SCVTF4(n, d)  OP3(0x4e21d800, 0, n, d)
#define FCVTL4(n, d)  OP3(0x0e217800, 0, n, d)
#define FCVTL24(n, d) OP3(0x4e217800, 0, n, d)

// Sets the lanes in which n is at least m.
#define FCMGE4(m, n, d) OP3(0x6e20e400, m, n, d)

// Adds products of four int8 lanes to each int32 lane.
#define SDOT4(m, n, d) OP3(0x4e809400, m, n, d)
