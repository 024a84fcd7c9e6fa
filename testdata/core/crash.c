// Two threads block, one on a held mutex and one on a pipe. The main thread
// says "ready" and, given a line of input, writes through a null pointer.
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

#define KEEP __attribute__((noinline))

pthread_mutex_t ledger = PTHREAD_MUTEX_INITIALIZER;
static int ends[2];
static __thread int local;

KEEP static void *locker(void *unused) {
	pthread_mutex_lock(&ledger);
	return unused;
}

KEEP static void *reader(void *unused) {
	char byte;
	return read(ends[0], &byte, 1) ? unused : &ends;
}

KEEP void store(volatile int *target, const char *note) { *target = *note; }

KEEP int fail(int depth) {
	store(NULL, "a constant");
	return depth + local;
}

int main(void) {
	pthread_t thread;
	if (pipe(ends))
		return 1;
	pthread_mutex_lock(&ledger);
	pthread_create(&thread, NULL, locker, NULL);
	pthread_create(&thread, NULL, reader, NULL);
	printf("ledger %p\nconstant %p\nlocal %p\npipe %d\nready\n", (void *)&ledger, (void *)"a constant", (void *)&local, ends[0]);
	fflush(stdout);
	return fail(getchar()) + 1;
}
