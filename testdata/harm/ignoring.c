// Makes timed waits under a stream of a signal that it ignores, and says how each ended.
#include "../target.h"
#include <sys/epoll.h>
#include <sys/socket.h>

enum { MS = 1000000, WAIT = 100 };

static void *pester(void *victim) {
	for (;; usleep(2000))
		pthread_kill(*(pthread_t *)victim, SIGWINCH);
}

#define TIMED(name, timed_out) do { \
	long began = nanos(CLOCK_MONOTONIC); \
	int ok = (timed_out); \
	say("%s %s", name, !ok ? strerror(errno) : nanos(CLOCK_MONOTONIC) - began < (WAIT - 10) * MS ? "early" : "timed out"); \
} while (0)

int main(void) {
	static pthread_t self; // the other thread outlives this frame
	self = pthread_self();
	sigset_t none;
	sigemptyset(&none);
	int fds[2];
	socketpair(AF_UNIX, SOCK_STREAM, 0, fds);
	setsockopt(fds[0], SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){0, WAIT * 1000}, sizeof(struct timeval));
	start(pester, &self);
	TIMED("epoll_wait", epoll_wait(epoll_create1(0), &(struct epoll_event){0}, 1, WAIT) == 0);
	TIMED("sigtimedwait", sigtimedwait(&none, NULL, &(struct timespec){0, WAIT * MS}) < 0 && errno == EAGAIN);
	TIMED("recv", recv(fds[0], &(char){0}, 1, 0) < 0 && errno == EAGAIN);
	TIMED("read", read(fds[0], &(char){0}, 1) < 0 && errno == EAGAIN);
	setsockopt(fds[0], SOL_SOCKET, SO_SNDTIMEO, &(struct timeval){0, WAIT * 1000}, sizeof(struct timeval));
	static char filling[1 << 16];
	while (send(fds[0], filling, sizeof filling, MSG_DONTWAIT) > 0)
		;
	TIMED("write", write(fds[0], filling, sizeof filling) < 0 && errno == EAGAIN);
}
