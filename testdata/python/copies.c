// Loads each libpython that it is given. All but the first then run, each on a thread of its own.
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

static void *run(void *library) {
	((void (*)(int))dlsym(library, "Py_InitializeEx"))(0);
	((int (*)(const char *))dlsym(library, "PyRun_SimpleString"))(
		"import os\ndef inside(): os.write(1, b'ready\\n'); os.read(0, 1)\ninside()");
	_exit(0);
}

int main(int argc, char **argv) {
	for (int i = 1; i < argc; i++) {
		pthread_t thread;
		void *library = dlopen(argv[i], RTLD_NOW | RTLD_LOCAL);
		if (!library) return puts(dlerror()), 1;
		if (i > 1) pthread_create(&thread, 0, run, library);
	}
	pause();
}
