#include "go_asm.h"
#include "textflag.h"

// SPLAT fills a vector with one byte.
#define SPLAT(value, vector) \
	MOVQ       $(value*0x0101010101010101), AX; \
	MOVQ       AX, vector;                      \
	PUNPCKLQDQ vector, vector

#define BYTES SI
#define SIZE DX
#define GUESS R8
#define MEMBER DI
#define COUNT R9

// END is that of the last whole member, START that of the value at hand, and AT moves through the value.
#define END R10
#define START R11
#define AT BX

// func pickUsual(data []byte, end int, guesses []guess, members *Member) (count, next int)
TEXT ·pickUsual(SB), NOSPLIT|NOFRAME, $0-80
	MOVQ data_base+0(FP), BYTES
	MOVQ data_len+8(FP), SIZE
	MOVQ end+24(FP), END
	MOVQ guesses_base+32(FP), GUESS
	MOVQ members+56(FP), MEMBER
	XORQ COUNT, COUNT
	SPLAT(0x22, X4) // a quote
	SPLAT(0x5c, X5) // a backslash
	SPLAT(0x1f, X6) // the last control byte
	JMP  key

store:
	MOVQ START, Member_Start(MEMBER)
	MOVQ AT, Member_End(MEMBER)
	MOVQ AT, END
	ADDQ $guess__size, GUESS
	ADDQ $Member__size, MEMBER
	INCQ COUNT

key:
	CMPQ COUNT, guesses_len+40(FP)
	JEQ  done

	// Only a key that its words hold whole is compared here.
	MOVQ (guess_spelling+spelling_size)(GUESS), START
	CMPQ START, $const_wordBytes
	JGT  done
	ADDQ END, START
	CMPQ START, SIZE
	JGE  done

	MOVOU    (BYTES)(END*1), X0
	MOVOU    (guess_spelling+spelling_masks)(GUESS), X1
	MOVOU    (guess_spelling+spelling_words)(GUESS), X2
	PAND     X1, X0
	PCMPEQB  X2, X0
	PMOVMSKB X0, AX
	CMPL     AX, $0xffff
	JNE      done

	CMPB (BYTES)(START*1), $0x22
	JNE  integer
	LEAQ 1(START), AT

text:
	// Find the first quote, backslash or control byte in these 16.
	MOVOU    (BYTES)(AT*1), X0
	MOVO     X0, X1
	MOVO     X0, X2
	PMINUB   X6, X2
	PCMPEQB  X0, X2
	PCMPEQB  X5, X1
	PCMPEQB  X4, X0
	POR      X1, X0
	POR      X2, X0
	PMOVMSKB X0, AX
	BSFL     AX, AX
	JNE      special
	ADDQ     $16, AT
	CMPQ     AT, SIZE
	JLT      text
	JMP      done

special:
	LEAQ 1(AT)(AX*1), AT
	CMPQ AT, SIZE
	JGT  done
	CMPB -1(BYTES)(AT*1), $0x22
	JNE  done
	MOVB $const_PlainText, Member_Kind(MEMBER)
	JMP  store

integer:
	// Only one of up to 16 digits is read here, with no sign, and not starting with 0.
	MOVBLZX (BYTES)(START*1), CX
	SUBL    $0x31, CX
	CMPL    CX, $8
	JHI     done
	INCL    CX
	MOVQ    START, AT
	LEAQ    16(START), R12
	JMP     nextDigit

digit:
	LEAQ (CX)(CX*4), CX
	LEAQ (AX)(CX*2), CX
	CMPQ AT, R12
	JEQ  done

nextDigit:
	INCQ    AT
	MOVBLZX (BYTES)(AT*1), AX
	SUBL    $0x30, AX
	CMPL    AX, $9
	JLS     digit

	CMPQ AT, SIZE
	JGE  done
	CMPB (BYTES)(AT*1), $0x2c // a comma
	JNE  done
	MOVB $const_ShortInteger, Member_Kind(MEMBER)
	MOVQ CX, Member_Int(MEMBER)
	JMP  store

done:
	MOVQ COUNT, count+64(FP)
	MOVQ END, next+72(FP)
	RET
