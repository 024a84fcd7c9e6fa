// Handles many faults, as a JVM does, beside a thread that waits. Then it ends as its argument says.
#include "../target.h"
#include <setjmp.h>
#include <sys/epoll.h>

static sigjmp_buf again;

static void recover(int signal) { siglongjmp(again, 1); }

KEEP static void fault(volatile int *at) { *at = 1; }
KEEP static void give_up(void) { abort(); }

static void *bystander(void *unused) {
	epoll_wait(epoll_create1(0), &(struct epoll_event){0}, 1, -1);
	_exit(1);
}

int main(int argc, char **argv) {
	start(bystander, NULL);
	signal(SIGSEGV, recover);
	for (volatile int i = 0; i < 50; i++)
		if (!sigsetjmp(again, 1))
			fault(NULL);
	if (!strcmp(argv[1], "abort"))
		give_up();
	return 0;
}
