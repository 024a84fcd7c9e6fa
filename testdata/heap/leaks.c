// A program that leaks known amounts in each way, beside churn. It plays each of its arguments.
#define _GNU_SOURCE
#include <assert.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define APART __attribute__((noinline, noipa))
static void *volatile kept;

APART static void by_malloc(void) { kept = malloc(1000); }
APART static void by_calloc(void) { kept = calloc(10, 30); }
APART static void by_aligned(void) { kept = aligned_alloc(256, 512); }
APART static void by_large(void) { kept = malloc(5 << 20); }

APART static void by_memalign(void) {
	void *block;
	assert(posix_memalign(&block, 64, 700) == 0);
	kept = block;
}

// The second realloc takes over the first one's block, and the third fails.
APART static void by_realloc(void) {
	kept = NULL;
	kept = realloc(kept, 10);
	kept = realloc(kept, 4000);
	assert(realloc(kept, (size_t)1 << 60) == NULL);
}

// Of four pieces, the second is unmapped. A reservation is no memory.
APART static void by_mmap(void) {
	const size_t piece = 64 << 10;
	char *start = mmap(NULL, 4 * piece, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	munmap(start + piece, piece);
	kept = mmap(NULL, 1 << 20, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

APART static void churn(size_t size) {
	void *volatile block = malloc(size);
	free(block);
	kept = NULL;
}

APART static void *hand_over(void *block) {
	free(block);
	return NULL;
}

APART static void freed_elsewhere(void) {
	pthread_t thread;
	pthread_create(&thread, NULL, hand_over, malloc(9999));
	pthread_join(thread, NULL);
}

APART static void slowly(void) {
	for (int n = 0; n < 10; n++) {
		by_malloc(), by_calloc(), by_aligned(), by_large(), by_memalign(), by_realloc(), by_mmap();
		churn(100000);
		freed_elsewhere();
	}
}

// quickly leaks 200,000,000 bytes among so many thousands of allocations.
APART static void quickly(long thousands) {
	const long leaks = 200000;
	for (long n = 0; n < leaks; n++) {
		by_malloc();
		for (long i = 0; i < thousands * 1000 / leaks; i++)
			churn(16 + (n + i) % 64 * 16);
	}
}

int main(int argc, char **argv) {
	if (argc > 1)
		quickly(atol(argv[1]));
	else
		slowly();
	kept = NULL;
}
