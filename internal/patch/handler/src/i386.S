// A trampoline moves the stack pointer to a frame, stores the site there, and calls the gate. See amd64.S.
#include "layout.h"

#define REG(n) (FRAME_REGS + 8 * (n))

.macro EACH_REGISTER do
	\do eax, 0; \do ecx, 1; \do edx, 2; \do ebx, 3; \do ebp, 5; \do esi, 6; \do edi, 7
.endm
.macro SAVE name, n
	mov %\name, 8+REG(\n)(%esp)
	movl $0, 12+REG(\n)(%esp)
.endm
.macro RESTORE name, n
	mov 8+REG(\n)(%esp), %\name
.endm
.macro CLEAR at
	movl $0, 8+\at(%esp)
	movl $0, 12+\at(%esp)
.endm

	.text
	.globl start
start:
gate_plain:
enter:	pushfl
	EACH_REGISTER SAVE
	CLEAR FRAME_HEAD
	CLEAR FRAME_FILTERED
saved:	mov $0, %esi // the address of start is written here
has_start:
	cmpl $0, ON_AT(%esi)
	je unmarked
	cld
	lea 8(%esp), %edi
	lea FRAME_SKIP(%edi), %eax
	mov %eax, REG(4)(%edi)
	xor %edx, %edx
	mov %edx, 4+REG(4)(%edi)
	mov %edi, %eax
	add %esi, %eax
	adc $0, %edx
	mov %edx, 4+FRAME_MAGIC(%edi)
	mov %eax, FRAME_MAGIC(%edi)
	mov %esp, %ebx
marked:	sub $8, %esp
	and $-16, %esp
	mov %edi, (%esp)
	mov %esi, 4(%esp)
	call handle
	mov %ebx, %esp
unmarked:
	CLEAR FRAME_MAGIC
	EACH_REGISTER RESTORE
restored:
	popfl
last:	ret

boot:	mov %eax, %ecx
	mov $20, %eax // getpid
boot_call:
	int $0x80
	jmp 1f
boot_open:
	int $0x80
	mov %eax, (%esp)
1:	pop %ebx
	push $6; pop %eax // close
	int $0x80
	push $2; pop %ebx // SIG_SETMASK
	mov %esp, %ecx
	xor %edx, %edx
	push $8; pop %esi
	mov $175, %eax // rt_sigprocmask
	int $0x80
	pop %eax; pop %eax
	pop %eax; pop %ecx; pop %edx; pop %ebx; pop %ebp; pop %esi; pop %edi
	popfl
	ret $RED_ZONE + 16
boot_end:
