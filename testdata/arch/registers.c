// Notes its own pc, sp and frame pointer, and blocks in a read. The thread of main
// prints them. A value that nothing else has stands in for the frame pointer.
#include "../target.h"

static volatile unsigned long noted[3];

static void *block(void *unused) {
	static char byte;
#if defined __x86_64__
	__asm__ volatile("mov $0x5eed0, %%rbp; mov %%rbp, 16(%0); mov %%rsp, 8(%0); lea 1f(%%rip), %%rcx; mov %%rcx, (%0); syscall; 1: hlt"
		: : "b"(noted), "a"(SYS_read), "D"(0), "S"(&byte), "d"(1) : "rcx", "memory");
#elif defined __i386__
	__asm__ volatile("call 0f; 0: pop %%ebp; add $1f-0b, %%ebp; mov %%ebp, (%0); mov $0x5eed0, %%ebp; mov %%ebp, 8(%0); mov %%esp, 4(%0); int $0x80; 1: hlt"
		: : "S"(noted), "a"(SYS_read), "b"(0), "c"(&byte), "d"(1) : "memory");
#elif defined __aarch64__
	__asm__ volatile("mov x29, 0xeed0; mov x0, sp; stp x0, x29, [%0, 8]; adr x0, 1f; str x0, [%0]; mov x1, %1; mov x0, 0; mov x2, 1; mov x8, %2; svc 0; 1: udf 0"
		: : "r"(noted), "r"(&byte), "i"(SYS_read) : "x0", "x1", "x2", "x8", "memory");
#elif defined __loongarch__
	__asm__ volatile("li.d $fp, 0x5eed0; st.d $fp, %0, 16; st.d $sp, %0, 8; la.local $a0, 1f; st.d $a0, %0, 0; move $a1, %1; li.d $a0, 0; li.d $a2, 1; li.d $a7, %2; syscall 0; 1: break 0"
		: : "r"(noted), "r"(&byte), "i"(SYS_read) : "$a0", "$a1", "$a2", "$a7", "memory");
#endif
	return unused;
}

int main(void) {
	start(block, NULL);
	while (!noted[0] || !noted[1] || !noted[2])
		sched_yield();
	say("ready %#lx %#lx %#lx", noted[0], noted[1], noted[2]);
	pause();
}
