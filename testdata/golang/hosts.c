// A C program with two Go libraries, each of which has a runtime of its own.
#include <dlfcn.h>
#include <pthread.h>

static void *run(void *library) {
	((void (*)(void))dlsym(library, "goMain"))();
	return 0;
}

int main(int argc, char **argv) {
	void *first = dlopen(argv[1], RTLD_NOW), *second = dlopen(argv[argc - 1], RTLD_NOW);
	if (!first || !second) return 1;
	pthread_t thread;
	pthread_create(&thread, 0, run, first);
	run(second);
}
