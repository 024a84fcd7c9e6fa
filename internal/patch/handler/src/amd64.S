// A trampoline moves the stack pointer to a frame, stores the site there, and calls a gate.
#include "layout.h"

#define REG(n) (FRAME_REGS + 8 * (n))
#define BUFFER(at) start + BUFFER_AT + (at)(%rip)

// A gate turns most hits away at little cost. Its first two instructions save all that it changes.
.macro GATE name
	.balign 64
\name:	mov %rax, 8+REG(0)(%rsp)
	mov %rcx, 8+REG(2)(%rsp)
\name\()_saved:
	mov start+ON_AT(%rip), %ecx
	jrcxz 8f
.endm

.macro END_GATE
	mov 8+REG(0)(%rsp), %rax
	mov 8+REG(2)(%rsp), %rcx
	jmp enter
8:	mov 8+REG(0)(%rsp), %rax
	mov 8+REG(2)(%rsp), %rcx
	ret
.endm

// These are the first half of sample, for a size in the first argument. The flags are dead at a function's entry.
.macro FIND_BUCKET
	lea 8+FRAME_SKIP(%rsp), %rax
	add (%rax), %eax
	imul $BUCKET_HASH, %eax, %eax
	shr $32-BUCKET_BITS, %eax
	shl $4, %eax
	lea BUFFER(BUCKETS_AT), %rcx
	add %rax, %rcx
.endm

.macro DRAW
	imul $RANDOM_TIMES, (%rcx), %eax
	add $RANDOM_PLUS, %eax
	mov %eax, (%rcx)
.endm

.macro DECIDE
	imul 8(%rcx), %rax
	shr $32, %rax
	cmp %rdi, %rax
	ja 8f
.endm

	.text
	.globl start
start:
GATE gate_plain
END_GATE

// This is find_call's cell, with no change to the flags.
GATE gate_return
	lea FRAME_SKIP(%rsp), %rax
	mov %eax, %ecx
	bswap %ecx
	lea (%rax,%rcx), %ecx
	movzwl %cx, %ecx
	lea BUFFER(KEYS_AT), %rax
	lea (%rax,%rcx,8), %rax
	mov (%rax), %rcx
	mov COLLISIONS_AT(%rax), %rax
	lea (%rax,%rcx), %rcx
	jrcxz 8f
END_GATE

GATE gate_malloc
	FIND_BUCKET
	cmpl $0, 4(%rcx)
	jne 1f
	DRAW
2:	DECIDE
END_GATE
1:	movl $0, 4(%rcx)
	mov (%rcx), %eax
	jmp 2b

GATE gate_wrapper
	FIND_BUCKET
	movl $1, 4(%rcx)
	DRAW
	DECIDE
END_GATE

// This is is_tracked. Its branches nearly always go one way, so the free need not wait for the cell to be fetched.
GATE gate_free
	mov %rdi, %rax
	shr $4, %rax
	mov %rdi, %rcx
	shr $24, %rcx
	add %ecx, %eax
	and $TRACKED_CELLS-1, %eax
	lea BUFFER(TRACKED_AT), %rcx
	mov (%rcx,%rax,4), %eax
	cmp $1, %ax
	ja 1f
	mov %rdi, %rcx
	shr $24, %rcx
	shl $16, %ecx
	inc %ecx
	cmp %ecx, %eax
	jne 8f
1:
END_GATE

.macro EACH_REGISTER do
	\do rax, 0; \do rdx, 1; \do rcx, 2; \do rbx, 3; \do rsi, 4; \do rdi, 5; \do rbp, 6; \do r8, 8
	\do r9, 9; \do r10, 10; \do r11, 11; \do r12, 12; \do r13, 13; \do r14, 14; \do r15, 15
.endm
.macro SAVE name, n
	mov %\name, 16+REG(\n)(%rsp)
.endm
.macro RESTORE name, n
	mov 16+REG(\n)(%rsp), %\name
.endm

// From saved to restored the registers are in the frame; before and after, they are live.
enter:	pushfq
	EACH_REGISTER SAVE
	movq $0, 16+FRAME_HEAD(%rsp)
	movq $0, 16+FRAME_FILTERED(%rsp)
saved:	cld
	lea 16(%rsp), %rdi
	lea FRAME_SKIP(%rdi), %rax
	mov %rax, REG(7)(%rdi)
	lea start(%rip), %rsi
	lea (%rdi,%rsi), %rax
	mov %rax, FRAME_MAGIC(%rdi)
	mov %rsp, %rbx
marked:	and $-16, %rsp
	call handle
	mov %rbx, %rsp
unmarked:
	movq $0, 16+FRAME_MAGIC(%rsp)
	EACH_REGISTER RESTORE
restored:
	popfq
last:	ret

// This is copied to the end of a page of code, where a borrowed thread makes calls for the tracer. The
// tracer takes the thread back after each. Should it die, the thread goes on to put everything back.
// The stack holds a descriptor to close, the signal mask, the registers and the pc.
boot:	mov %rax, %rsi // a function returns here
	mov $39, %eax  // getpid
boot_call:
	syscall
	jmp 1f
boot_open:
	syscall
	mov %rax, (%rsp)
1:	pop %rdi
	push $3; pop %rax // close
	syscall
	push $2; pop %rdi // SIG_SETMASK
	mov %rsp, %rsi
	xor %edx, %edx
	push $8; pop %r10
	push $14; pop %rax // rt_sigprocmask
	syscall
	pop %rax
	pop %rax; pop %rdx; pop %rcx; pop %rsi; pop %rdi; pop %r8; pop %r9; pop %r10; pop %r11
	popfq
	ret $RED_ZONE + 16
boot_end:
