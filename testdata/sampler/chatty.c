// Makes a cheap system call after every few instructions, which draws a ptrace sampler to the
// call. Arguments: the rounds of work between two calls, and the milliseconds of CPU time to use.
// It prints the number of calls that it made.
#include "../target.h"

KEEP static void compute(long rounds) { BURN(rounds); }

int main(int argc, char **argv) {
	long calls = 0;
	for (long rounds = atol(argv[1]), budget = atol(argv[2]) * 1000000; nanos(CLOCK_THREAD_CPUTIME_ID) < budget;)
		for (int i = 0; i < 1000; i++, calls++) {
			compute(rounds);
			getppid();
		}
	say("%ld", calls);
}
