// hits KIND COUNT runs a loop, and prints the nanoseconds that one round of it took.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define APART __attribute__((noinline, noipa))
static volatile long shared;
static void *volatile kept;

APART long probed(long n) { return shared + n; }

// With main and the C library's three, a stack has ten frames.
APART static void calls(int depth, long count) {
	if (depth > 1)
		calls(depth - 1, count);
	for (long n = 0; depth == 1 && n < count; n++)
		probed(n);
	shared = 0;
}

APART static void leak(void) { kept = malloc(1000); }

// Blocks of many sizes are filled, and live for a while.
APART static void churn(long n) {
	enum { LIVE = 512 };
	static void *blocks[LIVE];
	unsigned long random = n * 0x9e3779b97f4a7c15;
	size_t size = 16 + (random >> 32) % 1400;
	void **block = &blocks[(random >> 52) % LIVE];
	free(*block);
	*block = memset(malloc(size), 1, size);
}

// It leaks 100,000,000 bytes.
APART static void allocations(long count) {
	const long leaks = 100000;
	for (long n = 0; n < count; n++) {
		churn(n);
		if (n % (count / leaks) == 0)
			leak();
	}
}

int main(int argc, char **argv) {
	long count = atol(argv[2]);
	struct timespec start, end;
	clock_gettime(CLOCK_MONOTONIC, &start);
	if (strcmp(argv[1], "calls") == 0)
		calls(5, count);
	else
		allocations(count);
	clock_gettime(CLOCK_MONOTONIC, &end);
	printf("round %f\n", ((end.tv_sec - start.tv_sec) * 1e9 + end.tv_nsec - start.tv_nsec) / count);
}
