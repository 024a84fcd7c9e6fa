// Divides its CPU time between heavy and light in the way that the first argument
// names, for as many milliseconds of it as the second. It prints what each really got.
#include "../target.h"

enum { US = 1000, MS = 1000 * US };
static long budget, spent[2];

KEEP static void heavy(long rounds) { BURN(rounds); }
KEEP static void light(long rounds) { BURN(rounds); }

static void work(int which, long rounds) { (which ? light : heavy)(rounds); }

// phase does rounds of work, and goes on until the clock says until.
static void phase(int which, long rounds, long until) {
	long before = nanos(CLOCK_THREAD_CPUTIME_ID);
	do
		work(which, rounds);
	while (until && nanos(CLOCK_MONOTONIC) < until);
	__atomic_add_fetch(&spent[which], nanos(CLOCK_THREAD_CPUTIME_ID) - before, __ATOMIC_RELAXED);
}

static int more(void) { return __atomic_load_n(&spent[0], __ATOMIC_RELAXED) + __atomic_load_n(&spent[1], __ATOMIC_RELAXED) < budget; }

static void *bursts(void *unused) {
	for (; more(); usleep(700))
		phase(1, 150000, 0);
	return NULL;
}

static void *crowd(void *which) {
	if (which)
		(void)!nice(4); // it wants a CPU as much as the others, and gets less
	while (more())
		phase(!!which, 300000, 0);
	return NULL;
}

int main(int argc, char **argv) {
	const char *mode = argv[1];
	budget = atol(argv[2]) * MS;
	if (!strcmp(mode, "bursts"))
		start(bursts, NULL);
	for (long i = 0; !strcmp(mode, "crowd") && i < 5; i++)
		start(crowd, (void *)(i % 2 ? 0 : 1L));
	while (more()) {
		if (!strcmp(mode, "split")) {
			phase(0, 900000, 0);
			phase(1, 300000, 0);
		} else if (!strcmp(mode, "periodic")) {
			long cycle = nanos(CLOCK_MONOTONIC) / MS * MS;
			phase(0, 5000, cycle + 700 * US);
			phase(1, 5000, cycle + MS);
		} else {
			phase(0, 300000, 0);
		}
	}
	say("%ld %ld", spent[0] / MS, spent[1] / MS);
}
