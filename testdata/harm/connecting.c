// Connects, with a timeout, to listeners that have no room, under a stream of a signal that it ignores. It says how each try ended.
#include "../target.h"
#include <netinet/in.h>
#include <sys/socket.h>

enum { MS = 1000000, WAIT = 100 };

static void *pester(void *victim) {
	for (;; usleep(2000))
		pthread_kill(*(pthread_t *)victim, SIGWINCH);
}

static void try(struct sockaddr *at, socklen_t size) {
	int listener = socket(at->sa_family, SOCK_STREAM, 0);
	struct sockaddr_storage bound;
	socklen_t bound_size = sizeof bound;
	if (bind(listener, at, size) || listen(listener, 0) || getsockname(listener, (void *)&bound, &bound_size))
		exit(1);
	for (;;) {
		int fd = socket(at->sa_family, SOCK_STREAM, 0);
		setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &(struct timeval){0, WAIT * 1000}, sizeof(struct timeval));
		long began = nanos(CLOCK_MONOTONIC);
		if (connect(fd, (void *)&bound, bound_size))
			return (void)say("%s%s", strerror(errno), nanos(CLOCK_MONOTONIC) - began < (WAIT - 10) * MS ? ", early" : "");
	}
}

int main(void) {
	static pthread_t self;
	self = pthread_self();
	start(pester, &self);
	try(&(struct sockaddr){AF_UNIX}, sizeof(sa_family_t));
	try((void *)&(struct sockaddr_in){AF_INET, 0, {htonl(INADDR_LOOPBACK)}}, sizeof(struct sockaddr_in));
}
