// Memory in every state that fpstack maps tells apart. It prints "NAME ADDRESS" for each.
#include "scene.h"
#include <fcntl.h>

int counters[64] = {1};

static char *map(size_t pages, int protection, int flags, int fd) {
	return mmap(NULL, pages * getpagesize(), protection, flags | (fd < 0 ? MAP_ANONYMOUS : 0), fd, 0);
}

static void show(const char *name, void *address) { dprintf(1, "%s %p\n", name, address); }

int main(int argc, char **argv) {
	size_t size = getpagesize();
	char *memory = map(4, PROT_READ | PROT_WRITE, MAP_PRIVATE, -1);
	madvise(memory, 4 * size, MADV_DONTDUMP);
	memory[0] = counters[4] = 1;
	mprotect(memory + 2 * size, size, PROT_NONE);
	int fd = open(argv[1], O_CREAT | O_RDWR, 0600);
	if (ftruncate(fd, size) != 0) return 99;
	char *file = map(2, PROT_READ, MAP_SHARED, fd);
	munmap(memory + 3 * size, size);
	show("touched", memory);
	show("untouched", memory + size);
	show("protected", memory + 2 * size);
	show("hole", memory + 3 * size + 16);
	show("file", file);
	show("past-file", file + size);
	show("global", &counters[4]);
	ready();
	rest();
}
