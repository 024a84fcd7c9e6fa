// Stands for the libjvm.so of a JVM that is not HotSpot.
#include <unistd.h>

__attribute__((constructor)) static void start(void) {
	if (write(1, "ready\n", 6) != 6)
		_exit(1);
}
