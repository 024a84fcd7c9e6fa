#define W 4
#include "layout.h"

	// A thread that is started as if to restart a call here goes to finish if a signal handler runs first.
entry:	jmp next
	jmp finish
next:	imul $1000, MICROS(%esp), %edx
	mov %edx, TIMESPEC+W(%esp)
	mov SECONDS(%esp), %esi
	or %esi, %edx
	jnz 1f
	mov $0x7fffffff, %esi
1:	mov %esi, TIMESPEC(%esp)
	mov CURSOR(%esp), %ebp
	mov (%ebp), %eax
	test %eax, %eax
	js finish
	mov STEP_ARG(0)(%ebp), %ebx
	mov STEP_ARG(1)(%ebp), %ecx
	mov STEP_ARG(2)(%ebp), %edx
	mov STEP_ARG(3)(%ebp), %esi
	mov STEP_ARG(4)(%ebp), %edi
	mov STEP_ARG(5)(%ebp), %ebp
	int $0x80
after:	mov CURSOR(%esp), %ecx
	mov (%ecx), %edx
	cmp NUMBER(%esp), %edx
	jne 2f
	test %eax, %eax
	jle finish
	add %eax, RESULT(%esp)
2:	cmp STEP_EXPECT(%ecx), %eax
	jne finish
	mov EVENTS(%esp), %eax
	test %eax, FAILURES(%esp)
	jnz finish
	addl $STEP_SIZE, CURSOR(%esp)
	jmp next

	// popf would move the stack pointer. The add sets the overflow flag, and sahf the others.
finish:	mov FLAGS(%esp), %eax
	mov %al, %cl
	shr $11, %eax
	and $1, %al
	add $0x7f, %al
	mov %cl, %ah
	sahf
	mov ARG(0)(%esp), %ebx
	mov ARG(1)(%esp), %ecx
	mov ARG(2)(%esp), %edx
	mov ARG(3)(%esp), %esi
	mov ARG(4)(%esp), %edi
	mov ARG(5)(%esp), %ebp
	mov SP(%esp), %eax
	lea -32(%eax), %eax // the top of the frame, which holds the pc
	mov %eax, EXTRA(%esp)
	mov RESULT(%esp), %eax
	mov EXTRA(%esp), %esp
tail:	ret $28

	CFI_START 4, 8
	SAVED 3, 4, ARG(0)
	SAVED 6, 4, ARG(3)
	SAVED 7, 4, ARG(4)
	SAVED 5, 4, ARG(5)
	CFI_END
