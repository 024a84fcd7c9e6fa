// Memory in every state that fpstack maps tells apart. It prints "NAME ADDRESS" for each.
#include "scene.h"
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

int counters[64] = {1};

static char *map(size_t pages, int protection, int flags, int fd) {
	return mmap(NULL, pages * getpagesize(), protection, flags | (fd < 0 ? MAP_ANONYMOUS : 0), fd, 0);
}

static void show(const char *name, void *address) { dprintf(1, "%s %p\n", name, address); }

// show_optional shows the kinds of memory that not every kernel has.
static void show_optional(size_t size) {
	enum { GUARD_INSTALL = 102, MEMFD_SECRET = 447 };
	char *guard = map(1, PROT_READ | PROT_WRITE, MAP_PRIVATE, -1);
	if (madvise(guard, size, GUARD_INSTALL) == 0) show("guard", guard);

	int fd = syscall(MEMFD_SECRET, 0);
	char *secret = fd >= 0 && ftruncate(fd, size) == 0 ? map(1, PROT_READ | PROT_WRITE, MAP_SHARED, fd) : MAP_FAILED;
	if (secret != MAP_FAILED) show("secret", secret);

	char *lazy = map(1, PROT_READ | PROT_WRITE, MAP_PRIVATE, -1);
	struct uffdio_register range = {{(size_t)lazy, size}, UFFDIO_REGISTER_MODE_MISSING};
	fd = syscall(SYS_userfaultfd, UFFD_USER_MODE_ONLY);
	if (ioctl(fd, UFFDIO_API, &(struct uffdio_api){UFFD_API}) == 0 && ioctl(fd, UFFDIO_REGISTER, &range) == 0) show("lazy", lazy);
}

// bury takes away the access to a page of its own stack: the one that has its return address.
KEEP static void bury(void) {
	char room[1 << 17];
	show("room", room);
	mprotect((void *)((size_t)(room + sizeof room) & -(size_t)getpagesize()), getpagesize(), PROT_NONE);
	rest();
}

// A frame between bury and the top of the stack keeps the thread's own data out of that page.
KEEP static void descend(void) {
	char room[1 << 16];
	show("room", room);
	bury();
}

int main(int argc, char **argv) {
	size_t size = getpagesize();
	show_optional(size);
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
	if (argc > 2) start("bury", descend);
	ready();
	rest();
}
