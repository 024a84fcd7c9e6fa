// A JIT in miniature, for x86-64 and arm64. It blocks on its input beneath two
// generated functions, and prints their addresses so that a test can write the map.
// With a directory, it makes that its root first. It ends when it has read a line.
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

// Makes a frame, and calls its first argument with its second.
#if defined(__x86_64__)
static const unsigned char code[] = {0x55, 0x48, 0x89, 0xe5, 0x48, 0x89, 0xf8, 0x48, 0x89, 0xf7, 0xff, 0xd0, 0x5d, 0xc3};
#else
static const unsigned code[] = {0xa9bf7bfd, 0x910003fd, 0xaa0003e2, 0xaa0103e0, 0xd63f0040, 0xa8c17bfd, 0xd65f03c0};
#endif

static void leaf(void) {
	char c;
	puts("ready");
	fflush(stdout);
	while (read(0, &c, 1) > 0 && c != '\n') {}
}

int main(int argc, char **argv) {
	char *page = mmap(0, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (page == MAP_FAILED || (argc > 1 && chroot(argv[1]))) return 1;
	char *outer = memcpy(page + 64, code, sizeof code), *inner = memcpy(page + 128, code, sizeof code);
	__builtin___clear_cache(page, page + 4096);
	printf("code %p %p\n", outer, inner);
	((void (*)(void *, void *))outer)(inner, leaf);
	return 0;
}
