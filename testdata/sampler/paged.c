// Blocks a thread whose stack is a file, and then has the kernel take that stack
// and its own unwind tables out of memory. It prints how many pages of the stack are still mapped.
#include "../target.h"
#include <stdint.h>

enum { STACK = 1 << 20 };
extern char __executable_start[], __init_array_start[];

KEEP static int deep(int depth) {
	volatile char room[4096];
	room[0] = depth;
	return (depth ? deep(depth - 1) : pause()) + room[0];
}

static void *run(void *unused) { return (void *)(long)deep(10); }

static int mapped(char *from, char *to) {
	int pagemap = open("/proc/self/pagemap", O_RDONLY), present = 0;
	for (uint64_t entry; from < to; from += getpagesize())
		if (pread(pagemap, &entry, 8, (uintptr_t)from / getpagesize() * 8) == 8)
			present += entry >> 63;
	return present;
}

int main(int argc, char **argv) {
	// Anonymous memory could be paged out only with swap.
	int file = open(argv[1], O_RDWR | O_CREAT, 0600);
	(void)!ftruncate(file, STACK);
	char *stack = mmap(NULL, STACK, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
	pthread_t thread;
	pthread_attr_t attributes;
	pthread_attr_init(&attributes);
	pthread_attr_setstack(&attributes, stack, STACK);
	pthread_create(&thread, &attributes, run, NULL);
	say("ready");
	while (asked()) {
		msync(stack, STACK, MS_SYNC);
		madvise(stack, STACK, MADV_PAGEOUT);
		madvise(stack, STACK, MADV_DONTNEED); // for a file system that keeps its pages
		say("mapped %d", mapped(stack, stack + STACK));
		madvise(__executable_start, (__init_array_start - __executable_start) & -getpagesize(), MADV_DONTNEED);
	}
}
