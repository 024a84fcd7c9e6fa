// Waits in two places by turns, in a call that a stop makes start again, while another
// thread keeps writing to its stack. A line of input is answered with the number of turns.
#include "../target.h"
#include <sys/epoll.h>

static volatile long turns, failures;
static int epoll;

KEEP static void in_long(void) { failures += epoll_wait(epoll, &(struct epoll_event){0}, 1, 90) != 0; }
KEEP static void in_short(void) { failures += epoll_wait(epoll, &(struct epoll_event){0}, 1, 30) != 0; }

static void *scribble(void *counter) {
	for (;; usleep(2000))
		++*(volatile long *)counter;
}

static void *alternate(void *unused) {
	long counter = 0;
	prctl(PR_SET_NAME, "waiter");
	for (start(scribble, &counter);; turns++) {
		in_long();
		in_short();
	}
}

int main(void) {
	epoll = epoll_create1(0);
	start(alternate, NULL);
	say("ready");
	while (asked())
		say("turns %ld %ld", turns, failures);
}
