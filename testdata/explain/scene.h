// What the programs of this directory share. Each plays the scene that its first argument names.
#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

// KEEP makes a function a frame of its own.
#define KEEP __attribute__((noipa))

struct role {
	const char *name;
	void (*play)(void);
};

static inline void *perform(void *arg) {
	struct role *role = arg;
	pthread_setname_np(pthread_self(), role->name);
	role->play();
	return NULL;
}

static inline pthread_t start(const char *name, void (*play)(void)) {
	struct role *role = malloc(sizeof *role);
	*role = (struct role){strdup(name), play};
	pthread_attr_t attr;
	pthread_attr_init(&attr);
	pthread_attr_setstacksize(&attr, 256 << 10);
	pthread_t thread;
	if (pthread_create(&thread, &attr, perform, role) != 0) exit(99);
	return thread;
}

// meet waits for a counter to reach n. It spins, so that a thread which is asleep is at its last wait.
static inline void meet(int *counter, int n) {
	__atomic_add_fetch(counter, 1, __ATOMIC_SEQ_CST);
	while (__atomic_load_n(counter, __ATOMIC_SEQ_CST) < n) sched_yield();
}

static inline void ready(void) {
	if (write(1, "ready\n", 6) != 6) exit(99);
}

static inline void rest(void) {
	for (;;) pause();
}

static inline int play(const struct role *scenes, const char *name) {
	for (; scenes->name; scenes++)
		if (name && strcmp(scenes->name, name) == 0) {
			scenes->play();
			return 0;
		}
	fprintf(stderr, "no such scene\n");
	return 99;
}
