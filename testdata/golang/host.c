// A C program whose Go is all in a library.
#include <dlfcn.h>

int main(int argc, char **argv) {
	void *library = argc > 1 ? dlopen(argv[1], RTLD_NOW) : 0;
	if (!library) return 1;
	((void (*)(void))dlsym(library, "goMain"))();
	return 0;
}
