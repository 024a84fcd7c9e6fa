// Busy and changing programs. The arguments are a mode and a count; each does a fixed amount of work, or goes on until it is killed.
#include "../target.h"
#include <sys/resource.h>

static void *idle(void *unused) {
	for (;;)
		pause();
}

static void *waker(void *seed) {
	usleep((long)seed * 7919 % 1000000);
	for (;;)
		sleep(1);
}

KEEP static void spin(long rounds) { BURN(rounds); }

static void *brief(void *rounds) {
	spin((long)rounds);
	return NULL;
}

static void handler(int signal) {}

// wander goes down one of 256 paths of calls.
KEEP static void left(unsigned path, int depth);
KEEP static void right(unsigned path, int depth);
#define WANDER { depth ? (path & 1 ? left : right)(path >> 1, depth - 1) : spin(2000); __asm__(""); }
static void left(unsigned path, int depth) WANDER
static void right(unsigned path, int depth) WANDER

KEEP static void descend(long depth) {
	depth ? descend(depth - 1) : (void)(say("ready"), idle(NULL));
	__asm__("");
}

static void *deep(void *depth) {
	descend((long)depth);
	return NULL;
}

int main(int argc, char **argv) {
	const char *mode = argv[1];
	long count = atol(argv[2]);
	if (!strcmp(mode, "create")) {
		for (long i = 0; i < count; i++)
			start(idle, NULL);
	} else if (!strcmp(mode, "wake")) {
		for (long i = 0; i < count; i++)
			start(waker, (void *)i);
		for (say("ready");;)
			spin(100000);
	} else if (!strcmp(mode, "threads")) {
		for (long i = 0; i < count; i++)
			pthread_join(start(brief, (void *)20000L), NULL);
	} else if (!strcmp(mode, "signals")) {
		signal(SIGUSR1, handler);
		for (long i = 0; i < count; i++)
			raise(SIGUSR1);
	} else if (!strcmp(mode, "wander")) {
		for (long i = 0; i < count; i++)
			start(idle, NULL);
		for (say("ready");;)
			left(random(), 8);
	} else if (!strcmp(mode, "deep")) {
		pthread_t thread;
		pthread_attr_t large;
		pthread_attr_init(&large);
		pthread_attr_setstacksize(&large, count * 64 + (1 << 20));
		pthread_create(&thread, &large, deep, (void *)count);
		pthread_join(thread, NULL);
	}
	say("done");
}
