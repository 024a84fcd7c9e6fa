// Usage: deep THREADS DEPTH [irregular]. Each thread waits under that many calls, which come in a cycle of three or in none.
#include "../target.h"

static long depth;
static int irregular;
static pthread_barrier_t down;

KEEP long descend(long left) {
	if (left == 0) {
		pthread_barrier_wait(&down);
		return pause();
	}
	long below;
	if (irregular ? __builtin_parityl(left) : left % 3 == 0) {
		below = descend(left - 1);
		__asm__ volatile("nop" : "+r"(below));
	} else {
		below = descend(left - 1);
		__asm__ volatile("" : "+r"(below));
	}
	return below;
}

static void *run(void *unused) { return (void *)descend(depth); }

int main(int argc, char **argv) {
	int threads = atoi(argv[1]);
	depth = atol(argv[2]);
	irregular = argc > 3;
	pthread_barrier_init(&down, 0, threads + 1);
	pthread_attr_t large;
	pthread_attr_init(&large);
	pthread_attr_setstacksize(&large, 64 * depth + (1 << 20));
	for (pthread_t thread; threads > 0; threads--)
		pthread_create(&thread, &large, run, 0);
	pthread_barrier_wait(&down);
	say("ready");
	pause();
}
