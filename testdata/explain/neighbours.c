// A thread whose stack lies between two others overflows it, with a frame that puts the stack pointer in the guard.
#include "../target.h"

static pthread_barrier_t started;

KEEP static int descend(int depth) {
	volatile char frame[1000];
	frame[0] = depth;
	return depth < 0 ? 0 : descend(depth + 1) + frame[0];
}

KEEP static void *overflow(void *wanted) {
	pthread_barrier_wait(&started);
	if (wanted)
		descend(0);
	pause();
	return NULL;
}

int main(void) {
	pthread_t thread;
	pthread_attr_t sized;
	pthread_attr_init(&sized);
	pthread_attr_setstacksize(&sized, 256 << 10);
	pthread_barrier_init(&started, NULL, 3);
	for (long i = 0; i < 3; i++)
		pthread_create(&thread, &sized, overflow, (void *)(i & 1));
	pause();
}
