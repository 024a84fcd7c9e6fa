// Crashes with its arguments in floating-point registers; with an argument, it spins there instead.
#include <unistd.h>

volatile int one = 1, spin;
int *volatile nowhere;

__attribute__((noinline)) double scale(double ratio, float part) {
	while (spin)
		;
	*nowhere = 0;
	__asm__ volatile("" : : "X"(ratio), "X"(part));
	return 0;
}

int main(int argc, char **argv) {
	spin = argc > 1 && write(1, "ready\n", 6) == 6;
	return scale(2.5 * one, -0.1f * one) + 1;
}
