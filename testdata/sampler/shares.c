// Divides its CPU time between heavy and light in the way that the first argument
// names, for as many milliseconds of it as the second. It prints what each really got.
#include "../target.h"

enum { MS = 1000000, PERIOD = 1000 * MS / 997 }; // the tests sample at 997 Hz
static long budget, done[2];

// A chain of multiplications takes the same time wherever it lies, so rounds measure time.
// Reading a CPU clock at each change of phase would have the scheduler switch just there.
#define MULTIPLY { unsigned long x = 3; while (rounds--) x = x * x + 1; return x; }
KEEP static long heavy(long rounds) MULTIPLY
KEEP static long light(long rounds) MULTIPLY

// phase does rounds of work, and goes on until the clock says until.
static void phase(int which, long rounds, long until) {
	do {
		(which ? light : heavy)(rounds);
		__atomic_add_fetch(&done[which], rounds, __ATOMIC_RELAXED);
	} while (until && nanos(CLOCK_MONOTONIC) < until);
}

static void *bursts(void *unused) {
	for (;; usleep(700))
		phase(1, 200000, 0);
}

static void *crowd(void *which) {
	if (which)
		(void)!nice(4); // it wants a CPU as much as the others, and gets less
	for (;;)
		phase(!!which, 100000, 0);
}

int main(int argc, char **argv) {
	const char *mode = argv[1];
	budget = atol(argv[2]) * MS;
	if (!strcmp(mode, "bursts"))
		start(bursts, NULL);
	for (long i = 0; !strcmp(mode, "crowd") && i < 5; i++)
		start(crowd, (void *)(i % 2 ? 0 : 1L));
	for (int i = 0; i % 32 || nanos(CLOCK_PROCESS_CPUTIME_ID) < budget; i++) {
		if (!strcmp(mode, "split")) {
			phase(0, 600000, 0);
			phase(1, 200000, 0);
		} else if (!strcmp(mode, "periodic")) {
			long cycle = nanos(CLOCK_MONOTONIC) / PERIOD * PERIOD;
			phase(0, 5000, cycle + PERIOD * 7 / 10);
			phase(1, 5000, cycle + PERIOD);
		} else {
			phase(0, 200000, 0);
		}
	}
	double perRound = (double)nanos(CLOCK_PROCESS_CPUTIME_ID) / MS / (done[0] + done[1]);
	say("%.0f %.0f", done[0] * perRound, done[1] * perRound);
}
