// What the programs of the ptrace, harm and sampling tests share.
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

// KEEP gives a function a frame and a name of its own.
#define KEEP __attribute__((noipa))

#define say(...) (printf(__VA_ARGS__), putchar('\n'), fflush(stdout))

// asked waits for a line of input, and reports whether one came.
static inline int asked(void) {
	char c;
	while (read(0, &c, 1) == 1)
		if (c == '\n')
			return 1;
	return 0;
}

static inline pthread_t start(void *(*run)(void *), void *arg) {
	pthread_t thread;
	pthread_attr_t small;
	pthread_attr_init(&small);
	pthread_attr_setstacksize(&small, 128 << 10);
	if ((errno = pthread_create(&thread, &small, run, arg))) {
		perror("pthread_create");
		exit(1);
	}
	return thread;
}

static inline long nanos(clockid_t clock) {
	struct timespec now;
	clock_gettime(clock, &now);
	return now.tv_sec * 1000000000L + now.tv_nsec;
}

// BURN uses the CPU in the function that it is written in.
#define BURN(rounds) for (volatile long burnt = 0, limit = (rounds); burnt < limit; burnt++)
