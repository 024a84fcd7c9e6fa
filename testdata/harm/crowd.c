// Among 400 idle threads, the oldest must get ten signals through while the newest raises them without end.
#include "../target.h"

static pthread_barrier_t all;

static void handler(int signal) {}

static void *idle(void *unused) {
	for (;;)
		pause();
}

static void *storm(void *unused) {
	pthread_barrier_wait(&all);
	for (;;)
		raise(SIGUSR1);
}

static void *now_and_then(void *unused) {
	pthread_barrier_wait(&all);
	for (int i = 0; i < 10; i++)
		usleep(1000), raise(SIGUSR1);
	return NULL;
}

int main(void) {
	signal(SIGUSR1, handler);
	pthread_barrier_init(&all, NULL, 2);
	pthread_t oldest = start(now_and_then, NULL);
	for (int i = 0; i < 400; i++)
		start(idle, NULL);
	start(storm, NULL);
	pthread_join(oldest, NULL);
}
