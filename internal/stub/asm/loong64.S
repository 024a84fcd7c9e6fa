#define W 8
#include "layout.h"

	// A thread that is started as if to restart a call here goes to finish if a signal handler runs first.
entry:	b next
	b finish
	// A system call may change t0 to t8.
next:	ld.d $t0, $sp, SECONDS
	ld.d $t1, $sp, MICROS
	ori $t2, $zero, 1000
	mul.d $t1, $t1, $t2
	or $t2, $t0, $t1
	bnez $t2, 1f
	lu12i.w $t0, 0x7ffff
1:	st.d $t0, $sp, TIMESPEC
	st.d $t1, $sp, TIMESPEC+W
	ld.d $t0, $sp, CURSOR
	ld.d $a7, $t0, 0
	bltz $a7, finish
	ld.d $a0, $t0, STEP_ARG(0)
	ld.d $a1, $t0, STEP_ARG(1)
	ld.d $a2, $t0, STEP_ARG(2)
	ld.d $a3, $t0, STEP_ARG(3)
	ld.d $a4, $t0, STEP_ARG(4)
	ld.d $a5, $t0, STEP_ARG(5)
	syscall 0
after:	ld.d $t0, $sp, CURSOR
	ld.d $t1, $sp, NUMBER
	bne $t1, $a7, 2f
	blez $a0, finish
	ld.d $t1, $sp, RESULT
	add.d $t1, $t1, $a0
	st.d $t1, $sp, RESULT
2:	ld.d $t1, $t0, STEP_EXPECT
	bne $t1, $a0, finish
	ld.w $t1, $sp, EVENTS
	ld.w $t2, $sp, FAILURES
	and $t1, $t1, $t2
	bnez $t1, finish
	addi.d $t0, $t0, STEP_SIZE
	st.d $t0, $sp, CURSOR
	b next

finish:	ld.d $a0, $sp, RESULT
	ld.d $a1, $sp, ARG(1)
	ld.d $a2, $sp, ARG(2)
	ld.d $a3, $sp, ARG(3)
	ld.d $a4, $sp, ARG(4)
	ld.d $a5, $sp, ARG(5)
	ld.d $a7, $sp, NUMBER
	ld.d $t0, $sp, PC
	ld.d $sp, $sp, SP
tail:	jr $t0

	CFI_START 3, 12
	CFI_END
