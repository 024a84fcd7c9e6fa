// The two kinds of static marker.
#define _SDT_HAS_SEMAPHORES 1
#include <sys/sdt.h>

#define SEMAPHORE(name) volatile unsigned short name##_semaphore __attribute__((section(".probes")))

// The pointer is read once for the test and again for the call, as unoptimised code does.
#define MARK(name, ...) \
	do { \
		static void (*volatile __mark_##name##_)(); \
		if (__mark_##name##_) { \
			for (volatile int delay = 0; delay < mark_delay; delay++) {} \
			__mark_##name##_(__VA_ARGS__); \
		} \
	} while (0)

#define APART __attribute__((noinline, noipa))
#define NO_TAIL_CALL() __asm__ volatile("" ::: "memory")
