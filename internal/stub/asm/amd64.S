#define W 8
#include "layout.h"

	// A thread that is started as if to restart a call here goes to finish if a signal handler runs first.
entry:	jmp next
	jmp finish
next:	imul $1000, MICROS(%rsp), %rdx
	mov %rdx, TIMESPEC+W(%rsp)
	mov SECONDS(%rsp), %rsi
	or %rsi, %rdx
	jnz 1f
	mov $0x7fffffff, %esi
1:	mov %rsi, TIMESPEC(%rsp)
	mov CURSOR(%rsp), %rcx
	mov (%rcx), %eax
	test %eax, %eax
	js finish
	mov STEP_ARG(0)(%rcx), %rdi
	mov STEP_ARG(1)(%rcx), %rsi
	mov STEP_ARG(2)(%rcx), %rdx
	mov STEP_ARG(3)(%rcx), %r10
	mov STEP_ARG(4)(%rcx), %r8
	mov STEP_ARG(5)(%rcx), %r9
	syscall
after:	mov CURSOR(%rsp), %rcx
	mov (%rcx), %edx
	cmp NUMBER(%rsp), %edx
	jne 2f
	test %rax, %rax
	jle finish
	add %rax, RESULT(%rsp)
2:	cmp STEP_EXPECT(%rcx), %rax
	jne finish
	mov EVENTS(%rsp), %eax
	test %eax, FAILURES(%rsp)
	jnz finish
	addq $STEP_SIZE, CURSOR(%rsp)
	jmp next

	// popf would move the stack pointer. The add sets the overflow flag, and sahf the others.
finish:	mov FLAGS(%rsp), %eax
	mov %al, %cl
	shr $11, %eax
	and $1, %al
	add $0x7f, %al
	mov %cl, %ah
	sahf
	mov ARG(0)(%rsp), %rdi
	mov ARG(1)(%rsp), %rsi
	mov ARG(2)(%rsp), %rdx
	mov ARG(3)(%rsp), %r10
	mov ARG(4)(%rsp), %r8
	mov ARG(5)(%rsp), %r9
	mov EXTRA(%rsp), %r11
	mov RESULT(%rsp), %rax
	mov PC(%rsp), %rcx // as after any system call
	mov SP(%rsp), %rsp
tail:	notrack jmp *%rcx

	CFI_START 7, 16
	CFI_END
