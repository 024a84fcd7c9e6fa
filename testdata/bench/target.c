// The benchmark's target. Its main thread spins deep in calls and measures the gaps in its own
// running; more threads wait on a condition variable, as deep. It is C and C++ alike.
// Arguments: the file of the meter, the waiting threads, the depth, the extra mappings.
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

// The benchmark maps the same file. Times are in nanoseconds.
static volatile struct meter {
	long now;     // of the last look at the clock
	long lost;    // the sum of the gaps
	long stops;   // the gaps in which the thread was stopped, and not just interrupted
	long longest; // of those
} *meter;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t never = PTHREAD_COND_INITIALIZER;
static long waiters, waiting, depth;
static volatile long returns;

static long nanos(void) {
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000000L + now.tv_nsec;
}

static long voluntary_switches(void) {
	struct rusage usage;
	getrusage(RUSAGE_THREAD, &usage);
	return usage.ru_nvcsw;
}

__attribute__((noinline)) static void spin(void) {
	const long shortest_gap = 1000;
	long switches = voluntary_switches();
	for (long before = nanos(), now; meter; meter->now = before = now) {
		long gap = (now = nanos()) - before;
		if (gap < shortest_gap)
			continue;
		meter->lost += gap;
		long earlier = switches;
		if ((switches = voluntary_switches()) != earlier) {
			meter->stops += 1;
			if (gap > meter->longest)
				meter->longest = gap;
		}
	}
}

__attribute__((noinline)) static void idle(void) {
	pthread_mutex_lock(&mutex);
	for (waiting++; meter;)
		pthread_cond_wait(&never, &mutex);
}

__attribute__((always_inline)) static inline void inlined_choice(int spins) {
	spins ? spin() : idle();
	returns += 1;
}

// Thirty functions call one another in a ring. Counting the returns keeps the calls from being jumps.
#define LEVEL(name, next) \
	void next(long left, int spins); \
	__attribute__((noinline)) void name(long left, int spins) { \
		left > 1 ? next(left - 1, spins) : inlined_choice(spins); \
		returns += __COUNTER__ + 1; \
	}
#define FIVE(group, next) \
	LEVEL(group##1, group##2) LEVEL(group##2, group##3) LEVEL(group##3, group##4) LEVEL(group##4, group##5) LEVEL(group##5, next##1)
FIVE(level_a, level_b)
FIVE(level_b, level_c)
FIVE(level_c, level_d)
FIVE(level_d, level_e)
FIVE(level_e, level_f)
FIVE(level_f, level_a)

static void *waiter(void *unused) {
	level_a1(depth, 0);
	return unused;
}

static void check(int ok, const char *what) {
	if (!ok) {
		perror(what);
		exit(1);
	}
}

int main(int argc, char **argv) {
	check(argc == 5, "arguments");
	prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
	meter = (struct meter *)mmap(NULL, sizeof *meter, PROT_READ | PROT_WRITE, MAP_SHARED, open(argv[1], O_RDWR), 0);
	check(meter != MAP_FAILED, argv[1]);
	waiters = atol(argv[2]), depth = atol(argv[3]);
	// Neighbours with the same permissions would merge.
	for (long i = atol(argv[4]); i > 0; i--)
		check(mmap(NULL, 4096, i % 2 ? PROT_READ : PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED, "mmap");
	pthread_attr_t small;
	pthread_attr_init(&small);
	pthread_attr_setstacksize(&small, 256 << 10);
	for (long i = 0; i < waiters; i++) {
		pthread_t thread;
		check(pthread_create(&thread, &small, waiter, NULL) == 0, "pthread_create");
	}
	for (int ready = 0; !ready; usleep(1000)) {
		pthread_mutex_lock(&mutex);
		ready = waiting == waiters;
		pthread_mutex_unlock(&mutex);
	}
	level_a1(depth, 1);
	return 1;
}
