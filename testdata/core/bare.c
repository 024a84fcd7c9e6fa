// A crash with no C library, for architectures that have none installed.
#define KEEP __attribute__((noinline))

KEEP void store(volatile int *target, const char *note) { *target = *note; }

KEEP int fail(int depth) {
	store(0, "a constant");
	return depth + 1;
}

void _start(void) {
	for (;;)
		fail(10);
}
