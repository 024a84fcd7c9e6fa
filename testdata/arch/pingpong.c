// One thread makes system calls, and another signals it. Each signal waits for the last one's handler.
#include "../target.h"

enum { SIGNALS = 50 };

static volatile sig_atomic_t handled;

static void handle(int signal) { handled++; }

static void *send_all(void *to) {
	for (int sent = 0; sent < SIGNALS; sent++) {
		pthread_kill(*(pthread_t *)to, SIGUSR1);
		while (handled == sent)
			usleep(1000);
	}
	say("handled %d", handled);
	_exit(0);
}

int main(void) {
	pthread_t self = pthread_self();
	signal(SIGUSR1, handle);
	start(send_all, &self);
	for (;;)
		getppid();
}
