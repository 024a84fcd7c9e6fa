// Has threads in timed waits, and signals that it ignores coming through a busy thread. Asked, it says how the waits ended.
//   bystanders main      the main thread forks children that exit
//   bystanders worker    another thread does, and the main one waits
//   bystanders outside   the main thread only works, and a child sends SIGWINCH
#include "../target.h"
#include <sys/epoll.h>

enum { MS = 1000000, WAIT = 100 };
static _Atomic int timeouts, failed, early, *sent;

static void *waiter(void *unused) {
	for (int poller = epoll_create1(0);;) {
		long began = nanos(CLOCK_MONOTONIC);
		if (epoll_wait(poller, &(struct epoll_event){0}, 1, WAIT))
			failed++;
		else if (nanos(CLOCK_MONOTONIC) - began < (WAIT - 1) * MS)
			early++;
		else
			timeouts++;
	}
}

static void *forker(void *unused) {
	for (;;) {
		if (!fork())
			_exit(usleep(200));
		BURN(100000);
		while (waitpid(-1, NULL, WNOHANG) > 0)
			;
	}
}

static void *answer(void *unused) {
	while (asked())
		say("timeouts %d failed %d early %d sent %d", timeouts, failed, early, *sent);
	exit(0);
}

int main(int argc, char **argv) {
	pid_t self = getpid();
	sent = mmap(NULL, sizeof *sent, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	if (!strcmp(argv[1], "outside") && !fork()) {
		while (getppid() == self && !kill(self, SIGWINCH))
			++*sent, usleep(300);
		_exit(0);
	}
	for (int i = 0; i < 3; i++)
		start(waiter, NULL);
	start(answer, NULL);
	if (!strcmp(argv[1], "worker"))
		start(forker, NULL);
	say("ready %d", self);
	if (!strcmp(argv[1], "main"))
		forker(NULL);
	if (!strcmp(argv[1], "worker"))
		waiter(NULL);
	for (;;)
		BURN(1000);
}
