// Stops at every instruction of some calls, in a handler of the x86 trap flag, and
// goes on at a line of input. An argument called is_N holds N wherever it is in scope.
#define _GNU_SOURCE
#include <signal.h>
#include <unistd.h>

#define KEEP __attribute__((noinline))
#define USE(x) __asm__ volatile("" : : "g"(x) : "memory")

volatile int one = 1;

KEEP int leaf(int is_11, long is_12) { return is_11 * is_12 + one; }

static inline __attribute__((always_inline)) int inlined(int is_21) { return leaf(is_21 - 10, 12 * one) + is_21; }

KEEP int crowded(int is_1, int is_2, int is_3, int is_4, int is_5, int is_6, int is_7, int is_8) {
	USE(is_1 + is_2 + is_3 + is_4 + is_5 + is_6);
	return is_7 + is_8;
}

KEEP int spills(int is_31, int is_32) {
	USE(&is_31);
	USE(crowded(one, 2, 3, 4, 5, 6, 7 * one, 8)); // it pushes arguments, which moves the stack pointer
	return leaf(is_32 - 21, is_31 - 19) + inlined(is_32 - 11);
}

KEEP int jumps(int is_41) { return spills(is_41 - 10, is_41 - 9); }

KEEP int outer(int is_51, short is_52) { return jumps(is_51 - 10) + is_52; }

static void stop(int signal) {
	char line;
	if (write(1, "step\n", 5) != 5 || read(0, &line, 1) != 1)
		_exit(signal);
}

int main(void) {
	signal(SIGTRAP, stop);
	__asm__ volatile("pushf; orw $0x100, (%%rsp); popf" ::: "cc", "memory");
	USE(outer(51 * one, 52 * one));
	__asm__ volatile("pushf; andw $~0x100, (%%rsp); popf" ::: "cc", "memory");
	return write(1, "done\n", 5) != 5;
}
