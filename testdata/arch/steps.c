// A chain of calls with no C library, which a test makes crash at each instruction of middle.
#define KEEP __attribute__((noinline))

static volatile long sink;

KEEP long leaf(long n) { return n * 3 + sink; }

// It saves registers, and has a frame too large for one instruction to make.
KEEP long middle(long n) {
	volatile char room[3000];
	room[n] = 1;
	long first = leaf(n);
	return first + leaf(first) * n + room[1];
}

KEEP void outer(void) { sink = middle(sink), sink++; }

void _start(void) {
	for (outer();;)
		__builtin_trap();
}
