// Exits with 0 if the processor sets the resume flag at a fault, as every real x86 does.
#define _GNU_SOURCE
#include <signal.h>
#include <ucontext.h>
#include <unistd.h>

static void look(int number, siginfo_t *info, void *context) {
	_exit(!(((ucontext_t *)context)->uc_mcontext.gregs[REG_EFL] & 1 << 16));
}

int main(void) {
	sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = look, .sa_flags = SA_SIGINFO}, 0);
	return *(volatile int *)8;
}
