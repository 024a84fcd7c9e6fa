// Aborts with a core of more than the given size, which takes a while to write.
#include "../target.h"
#include <sys/resource.h>

char *volatile bulk;

int main(int argc, char **argv) {
	struct rlimit limit;
	getrlimit(RLIMIT_CORE, &limit);
	limit.rlim_cur = limit.rlim_max;
	setrlimit(RLIMIT_CORE, &limit);
	bulk = memset(malloc(atol(argv[1])), 1, atol(argv[1]));
	say("ready");
	abort();
}
