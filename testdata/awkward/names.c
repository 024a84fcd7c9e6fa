// Has a run of Xs in each kind of name, for a test to overwrite in the executable.
// One thread waits for a lock that it holds, and the other keeps calling a function.
#include "../target.h"
#line 1 "sourceXXXXXXXXXXXXXXXXXX.c"

static const char text[] = "XXXXXXXXXXXXXXXXXX";
pthread_mutex_t lockXXXXXXXXXXXXXXXXXX;

KEEP void calledXXXXXXXXXXXXXXXXXX(const char *argumentXXXXXXXXXXXXXXXXXX) {
	usleep(2000);
	__asm__ volatile(""); // no tail call
}

static void *stuck(void *unused) {
	for (;;)
		pthread_mutex_lock(&lockXXXXXXXXXXXXXXXXXX);
}

int main(void) {
	prctl(PR_SET_NAME, text);
	start(stuck, 0);
	say("ready");
	for (;;)
		calledXXXXXXXXXXXXXXXXXX(text);
}
