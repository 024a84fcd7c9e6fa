#include <alloca.h>
#include <pthread.h>
#include <unistd.h>

#include "_cgo_export.h"

static volatile int sink;

// With alloca, this frame can be unwound only by the frame pointer, which Go must hand back.
__attribute__((noinline)) void c_descend(int depth) {
	volatile char *room = alloca(16 + depth + sink % 2);
	room[0] = 1;
	goDescend(depth);
	sink += room[0];
}

__attribute__((noinline)) void c_wait(void) {
	for (;;) pause();
}

static void *c_thread(void *unused) {
	for (;;) c_descend(1);
	return unused;
}

void c_start_thread(void) {
	pthread_t thread;
	pthread_create(&thread, NULL, c_thread, NULL);
}
