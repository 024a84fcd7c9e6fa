// Its main thread exits, and another lives on.
#include "../target.h"

static void *rest(void *unused) {
	for (;;)
		pause();
}

int main(void) {
	start(rest, NULL);
	say("ready");
	pthread_exit(NULL);
}
