// The least that ptrace allows: interrupt, wait, read the registers and 8 KiB of stack, resume.
// Arguments: the thread, the samples to take, and how many a second.
#define _GNU_SOURCE
#include <elf.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ptrace.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <time.h>

#if defined __x86_64__
#define SP rsp
#elif defined __loongarch__
#define SP regs[3]
#else
#define SP sp
#endif

static void check(int ok, const char *what) {
	if (!ok) {
		perror(what);
		exit(1);
	}
}

int main(int argc, char **argv) {
	check(argc == 4, "arguments");
	static char stack[8192];
	pid_t tid = atoi(argv[1]);
	long samples = atol(argv[2]), period = 1000000000 / atol(argv[3]);
	struct timespec next;
	clock_gettime(CLOCK_MONOTONIC, &next);
	check(ptrace(PTRACE_SEIZE, tid, 0, 0) == 0, "seize");
	for (long i = 0; i < samples; i++) {
		struct user_regs_struct registers;
		struct iovec set = {&registers, sizeof registers};
		check(ptrace(PTRACE_INTERRUPT, tid, 0, 0) == 0, "interrupt");
		check(waitpid(tid, NULL, __WALL) == tid, "wait");
		check(ptrace(PTRACE_GETREGSET, tid, NT_PRSTATUS, &set) == 0, "registers");
		struct iovec here = {stack, sizeof stack}, there = {(void *)registers.SP, sizeof stack};
		check(process_vm_readv(tid, &here, 1, &there, 1, 0) > 0, "stack");
		check(ptrace(PTRACE_CONT, tid, 0, 0) == 0, "resume");
		next.tv_nsec += period;
		next.tv_sec += next.tv_nsec / 1000000000, next.tv_nsec %= 1000000000;
		clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &next, NULL);
	}
	printf("%ld samples\n", samples);
}
