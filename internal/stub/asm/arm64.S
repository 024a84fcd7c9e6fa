#define W 8
#include "layout.h"

	// No instruction here sets the flags.
entry:
next:	ldp x0, x1, [sp, SECONDS]
	mov x2, 1000
	mul x1, x1, x2
	orr x2, x0, x1
	cbnz x2, 1f
	mov x0, 0x7fffffff
1:	stp x0, x1, [sp, TIMESPEC]
	ldr x16, [sp, CURSOR]
	ldp x8, x0, [x16]
	tbnz x8, 63, finish
	ldp x1, x2, [x16, STEP_ARG(1)]
	ldp x3, x4, [x16, STEP_ARG(3)]
	ldp x5, x17, [x16, STEP_ARG(5)]
	svc 0
after:	ldr x1, [sp, NUMBER]
	eor x1, x1, x8
	cbnz x1, 2f
	tbnz x0, 63, finish
	ldr x1, [sp, RESULT]
	add x1, x1, x0
	str x1, [sp, RESULT]
2:	eor x0, x0, x17
	ldr w1, [sp, EVENTS]
	ldr w2, [sp, FAILURES]
	and x1, x1, x2
	ldr x2, [sp, EXTRA] // what sigaltstack has written
	orr x0, x0, x1
	orr x0, x0, x2
	cbnz x0, finish
	add x16, x16, STEP_SIZE
	str x16, [sp, CURSOR]
	b next

finish:	ldp x1, x2, [sp, ARG(1)]
	ldp x3, x4, [sp, ARG(3)]
	ldp x5, x0, [sp, ARG(5)]
	ldp x16, x8, [sp, SP]
	sub x16, x16, 32 // the top of the frame, which holds x16 and x17
	ldr x17, [sp, FLAGS] // here, the address of the exit
	br x17

	// A system call preserves every register, so none is left to jump through.
	// Each address to return to gets an exit, whose last word becomes a branch.
tail:	.rept 6
	hint 36 // bti j
	mov sp, x16
	ldp x16, x17, [sp], 32
	.long 0
	.endr

	CFI_START 31, 16
	CFI_END
