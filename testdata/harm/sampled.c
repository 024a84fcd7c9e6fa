// Works until it has been stopped some times, however long a sampler takes over that.
#include "../target.h"
#include <sys/resource.h>

static long stops(void) {
	struct rusage usage;
	getrusage(RUSAGE_THREAD, &usage);
	return usage.ru_nvcsw;
}

KEEP static void work(void) {
	for (long before = stops(); stops() < before + 10;)
		BURN(100000);
}

int main(void) {
	work();
	return 0;
}
