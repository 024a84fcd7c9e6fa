// Frames with values of every kind. The innermost one crashes, so that gdb and
// fpstack can look at the same core; with an argument, it blocks instead.
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define KEEP __attribute__((noinline))
#define USE(x) __asm__ volatile("" : : "g"(x) : "memory")

enum colour { RED, GREEN = 5, BLUE = -2 };
struct point { int x, y; };
struct flags { unsigned low : 3; int negative : 5; bool on : 1; uint64_t wide : 40; };
struct shape { struct point corner; const char *label; enum colour colour; union { int i; float f; } either; };
struct deep { struct shape shape; };

volatile int one = 1, block;
int *volatile nowhere;

KEEP int leaf(int count, double ratio, float part, const char *text) {
	if (block) {
		puts("ready");
		fflush(stdout);
		pause();
	}
	*nowhere = count;
	USE(text);
	return one * ratio + one * part;
}

static inline __attribute__((always_inline)) int inlined(int doubled) {
	int tripled = doubled / 2 * 3;
	int result = leaf(tripled, one * 2.5, one * 0.1f, one ? "say \"hi\"\n\033[31m" : "");
	USE(doubled);
	return result;
}

KEEP int pieces(struct point by_value, int gone) {
	struct point half = {by_value.x + one, gone * one};
	USE(half.y);
	int result = inlined(one * 14);
	return result + half.x;
}

KEEP int aggregates(int length) {
	struct shape shape = {{3, -4}, "square", GREEN, {.f = 1.5f}};
	struct deep deep = {shape};
	struct flags flags = {5, -3, true, 1ull << 39};
	int grid[2][3] = {{1, 2, 3}, {4, 5, 6}};
	short many[40];
	char name[16] = "bob", endless[300];
	int varying[length];
	for (int i = 0; i < 40; i++)
		many[i] = i * i;
	for (int i = 0; i < length; i++)
		varying[i] = 10 + i;
	memset(endless, 'x', sizeof endless);
	USE(&shape); USE(&deep); USE(&flags); USE(&grid); USE(&many); USE(&name); USE(&endless); USE(&varying[0]);
	int result = pieces((struct point){one * 7, one * 8}, one * 9);
	int later = result + one;
	USE(&later);
	return later;
}

KEEP int scalars(int8_t tiny, uint16_t small, long long large, uint64_t largest, char letter, bool truth, enum colour colour) {
	static int calls = 41;
	const int constant = -12;
	long double precise = one * 1.25L;
	const char *null = NULL, *wild = (const char *)16;
	int (*function)(int) = aggregates;
	enum colour unnamed = 3;
#ifdef __SIZEOF_INT128__
	__int128 huge = -((__int128)one << 100);
	USE(&huge);
#endif
	calls++;
	USE(&calls); USE(&precise); USE(&null); USE(&wild); USE(&function); USE(&unnamed);
	{
		int sibling = one;
		USE(&sibling);
	}
	{
		int inner = one * 77;
		int result = function(one * 3);
		USE(tiny); USE(small); USE(large); USE(letter);
		return result + inner + constant;
	}
}

// Its argument is dead at the call, so only the caller's call site knows it.
KEEP int forgets(int from_caller) {
	USE(from_caller);
	return 1 + scalars(-one, one * 65535, one * -5000000000, -(uint64_t)one, 'A' * one, one, BLUE * one);
}

// It is entered by a tail call, so its caller's call site is another function's.
KEEP int jumped_to(int changed) {
	USE(changed);
	return 1 + forgets(1234);
}

KEEP int jumps(int original) { return jumped_to(original + 1); }

// Its tail call cannot lead back to it, so it has what its caller passed.
KEEP int leaves(int passed) {
	USE(passed);
	return one ? 1 + jumps(500) : jumps(0);
}

// Its tail call does lead back to it, so it no longer has what its caller passed.
int rebounds(int left);

KEEP int bounces(int left) { return left > one ? rebounds(left - 1) : 1 + leaves(77); }

KEEP int rebounds(int left) { return bounces(left - 1); }

int main(int argc, char **argv) {
	block = argc > 1;
	return bounces(5) + 1;
}
