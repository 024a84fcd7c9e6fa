// The words of a frame, as frame.go writes them. W is the size of a word.
#define PC       (1*W)
#define SP       (2*W)
#define NUMBER   (3*W)
#define ARG(i)   ((4+i)*W)
#define RESULT   (10*W)
#define FLAGS    (11*W)
#define CURSOR   (12*W)
#define SECONDS  (13*W)
#define MICROS   (14*W)
#define EXTRA    (15*W)
#define TIMESPEC (16*W)
#define FAILURES (18*W)
#define EVENTS   (19*W+4)

// The words of a step.
#define STEP_ARG(i) ((1+i)*W)
#define STEP_EXPECT (7*W)
#define STEP_SIZE   (8*W)

// The start of a CIE and an FDE that cover the code from entry to tail. Rules may follow, and then CFI_END.
// The caller's stack pointer and pc are in the frame, at the stack pointer.
.macro CFI_START sp, link
	.balign 8, 0
cie:	.long fde - cie - 4, 0
	.byte 1, 'z', 'R', 0, 1, 0x7c, \link, 1, 0x1b
	.balign 4, 0
fde:	.long end - fde - 4, . - cie, entry - ., tail - entry
	.byte 0
	.byte 0x0f, 3, 0x70 + \sp, SP, 0x06 // DW_CFA_def_cfa_expression: DW_OP_breg, DW_OP_deref
	SAVED \link, \sp, PC
.endm

.macro SAVED register, sp, offset
	.byte 0x10, \register, 2, 0x70 + \sp, \offset // DW_CFA_expression
.endm

.macro CFI_END
	.balign 16, 0
end:
.endm
