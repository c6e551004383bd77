#include "textflag.h"

// func prefetch(data []byte, distance int)
TEXT ·prefetch(SB), NOSPLIT|NOFRAME, $0-32
	MOVQ data_base+0(FP), AX
	MOVQ data_len+8(FP), CX
	ADDQ distance+24(FP), AX

fourLines:
	PREFETCHT1 (AX)
	PREFETCHT1 64(AX)
	PREFETCHT1 128(AX)
	PREFETCHT1 192(AX)
	ADDQ       $256, AX
	SUBQ       $256, CX
	JG         fourLines
	RET
