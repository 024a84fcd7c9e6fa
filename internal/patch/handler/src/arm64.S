// A trampoline moves the stack pointer to a frame, saves x16, x17 and x30 there, stores the site, and calls the gate.
#include "layout.h"

#define REG(n) (FRAME_REGS + 8 * (n))

.macro EACH_PAIR do
	\do x0, x1, [sp, REG(0)]
	\do x2, x3, [sp, REG(2)]
	\do x4, x5, [sp, REG(4)]
	\do x6, x7, [sp, REG(6)]
	\do x8, x9, [sp, REG(8)]
	\do x10, x11, [sp, REG(10)]
	\do x12, x13, [sp, REG(12)]
	\do x14, x15, [sp, REG(14)]
	\do x18, x19, [sp, REG(18)]
	\do x20, x21, [sp, REG(20)]
	\do x22, x23, [sp, REG(22)]
	\do x24, x25, [sp, REG(24)]
	\do x26, x27, [sp, REG(26)]
	\do x28, x29, [sp, REG(28)]
.endm

	.text
	.globl start
start:
gate_plain:
	adr x17, start
	movz x16, ON_AT >> 16, lsl 16
	ldr w16, [x17, x16]
	cbnz w16, enter
	ret

// From saved to restored the registers are in the frame; before and after, they are live.
enter:	EACH_PAIR stp
	mrs x16, nzcv
	stp x16, x30, [sp, REG(32)]
	stp xzr, xzr, [sp, FRAME_HEAD]
saved:	mov x0, sp
	mov x1, x17
	add x16, x0, FRAME_SKIP
	str x16, [sp, REG(31)]
	add x16, x0, x1
	str x16, [sp, FRAME_MAGIC]
marked:	bl handle
unmarked:
	str xzr, [sp, FRAME_MAGIC]
	ldp x16, x30, [sp, REG(32)]
	msr nzcv, x16
	EACH_PAIR ldp
restored:
last:	ret

// See amd64.S. The last instruction becomes a branch to where the thread was.
boot:	mov x1, x0
	mov x8, 172 // getpid
boot_call:
	svc 0
	b 1f
boot_open:
	svc 0
	str x0, [sp]
1:	ldr x0, [sp]
	mov x8, 57 // close
	svc 0
	mov x0, 2 // SIG_SETMASK
	add x1, sp, 8
	mov x2, 0
	mov x3, 8
	mov x8, 135 // rt_sigprocmask
	svc 0
	ldp x0, x1, [sp, 16]
	ldp x2, x3, [sp, 32]
	ldp x4, x5, [sp, 48]
	ldp x6, x7, [sp, 64]
	ldp x8, x9, [sp, 80]
	ldp x10, x11, [sp, 96]
	ldp x12, x13, [sp, 112]
	ldp x14, x15, [sp, 128]
	ldp x30, x16, [sp, 160]
	msr nzcv, x16
	ldp x16, x17, [sp, 144]
	add sp, sp, 176 + 16 + RED_ZONE
	b .
boot_end:
