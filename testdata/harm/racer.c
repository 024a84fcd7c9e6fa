// Runs for a moment and then enters a fragile call, over and over, so that a stop
// meant for the running thread lands in the call. Input is answered with the harm so far.
#include "../target.h"
#include <sys/epoll.h>
#include <sys/timerfd.h>

static volatile int harmed;
static int fds[2];

static void *answer(void *unused) {
	while (asked())
		say("harmed %d", harmed);
	exit(0);
}

static void *drain(void *unused) {
	static char sink[1 << 16];
	for (;;)
		(void)!read(fds[0], sink, sizeof sink - 1);
}

int main(int argc, char **argv) {
	static char big[1 << 17];
	int writing = !strcmp(argv[1], "write"), poller = epoll_create1(0), timer = timerfd_create(CLOCK_MONOTONIC, 0);
	struct epoll_event event = {.events = EPOLLIN};
	epoll_ctl(poller, EPOLL_CTL_ADD, timer, &event);
	(void)!pipe(fds);
	start(answer, NULL);
	start(drain, NULL);
	say("ready");
	if (!strcmp(argv[1], "zero")) // it is in a transfer all the time
		for (int zero = open("/dev/zero", O_RDONLY);;)
			harmed += read(zero, big, sizeof big) != sizeof big;
	for (;;) {
		BURN(3000);
		if (writing) {
			harmed += write(fds[1], big, sizeof big) != sizeof big;
			continue;
		}
		timerfd_settime(timer, 0, &(struct itimerspec){.it_value.tv_nsec = 40000}, NULL);
		harmed += epoll_wait(poller, &event, 1, -1) != 1;
	}
}
