// Threads wait in epoll_wait. After one line of input the main thread gets SIGCHLD, which it ignores,
// many times a millisecond. Each further line is answered with the waits that have failed.
#include "../target.h"
#include <sys/epoll.h>

enum { WAITERS = 24 };
static _Atomic int failed, last_error;

static void *wait_forever(void *unused) {
	for (int nothing = epoll_create1(0);; failed++) {
		epoll_wait(nothing, &(struct epoll_event){0}, 1, -1);
		last_error = errno;
	}
	return unused;
}

static int leave(void *unused) { return 0; }

// The children of this process belong to its parent, and go on coming while that is held.
static void breed(void) {
	static char stack[16 << 10] __attribute__((aligned(16)));
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	for (int born = 0;; usleep(20)) {
		clone(leave, stack + sizeof stack, CLONE_PARENT | CLONE_VM | CLONE_VFORK | SIGCHLD, NULL);
		if (++born == 3)
			say("breeding");
	}
}

KEEP void probed(void) {}

int main(void) {
	sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL, .sa_flags = SA_NOCLDWAIT}, NULL);
	for (int i = 0; i < WAITERS; i++)
		start(wait_forever, NULL);
	say("ready %d", WAITERS + 1);
	if (asked() && fork() == 0)
		breed();
	while (asked())
		say("failed %d: %s", failed, last_error ? strerror(last_error) : "none");
}
