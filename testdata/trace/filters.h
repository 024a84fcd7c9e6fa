// The plays of subject.c that install a seccomp filter.
#include <linux/filter.h>
#include <linux/seccomp.h>

static struct sock_fprog *forbidding(int call) {
	static struct sock_filter code[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, 0, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	static struct sock_fprog program = {4, code};
	code[1].k = call;
	prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
	return &program;
}

static void forbid(int call) { assert(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, forbidding(call)) == 0); }

static void confine(void) { forbid(SYS_rt_sigaction); }
static void sandbox(void) { forbid(SYS_gettid); }
static void lenient(void) { forbid(SYS_reboot); }
static void private(void) { forbid(SYS_process_vm_readv); }

// bare_sandbox is sandbox without the C library.
APART static void bare_sandbox(void) {
	struct sock_fprog *program = forbidding(SYS_gettid);
#if defined __x86_64__
	__asm__ volatile("mov %0, %%eax; syscall" : : "i"(SYS_seccomp), "D"(1), "S"(0), "d"(program) : "rax", "rcx", "r11", "memory");
#elif defined __i386__
	__asm__ volatile("mov %0, %%eax; int $0x80" : : "i"(SYS_seccomp), "b"(1), "c"(0), "d"(program) : "eax", "memory");
#elif defined __aarch64__
	__asm__ volatile("mov x2, %1; mov x0, 1; mov x1, 0; mov x8, %0; svc 0" : : "i"(SYS_seccomp), "r"(program) : "x0", "x1", "x2", "x8", "memory");
#else
	syscall(SYS_seccomp, 1, 0, program);
#endif
	assert(prctl(PR_GET_SECCOMP) == SECCOMP_MODE_FILTER);
}
