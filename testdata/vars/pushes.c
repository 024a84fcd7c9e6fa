// Crashes under a call whose arguments were pushed, so the caller's stack pointer is not where its prologue left it.
#define KEEP __attribute__((noinline))
#define USE(x) __asm__ volatile("" : : "g"(x) : "memory")

volatile int one = 1;
int *volatile nowhere;

KEEP int crowded(int a, int b, int c, int d, int e, int f, int g, int h) { return *nowhere + a + b + c + d + e + f + g + h; }

int (*volatile call)(int, int, int, int, int, int, int, int) = crowded;

KEEP int caller(void) {
	int pair[2] = {41 * one, 42}, spilled = 43 * one;
	__asm__ volatile("" : "+r"(spilled));
	USE(&pair[0]);
#if defined __x86_64__
	__asm__ volatile("" ::: "rax", "rbx", "rcx", "rdx", "rsi", "rdi", "rbp", "r8", "r9", "r10", "r11", "r12", "r13", "r14", "r15");
#endif
	int result = call(one, 2, 3, 4, 5, 6, 7 * one, one);
	USE(&pair[0]);
	return result * spilled;
}

int main(void) { return caller() + 1; }
