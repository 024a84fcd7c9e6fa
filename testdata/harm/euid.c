// Built with a sanitizer, or given privilege, by the tests. It works for a while, and says what it may do.
// Its output is buffered, so it is lost if a check at exit fails.
#include "../target.h"
#include <linux/capability.h>

KEEP static void work(void) {
	while (nanos(CLOCK_THREAD_CPUTIME_ID) < 40000000)
		BURN(10000);
}

// A leak check must be able to stop this thread too, or it takes its block for a leak.
static void *rest(void *unused) {
	void *volatile block = malloc(100);
	pause();
	return block;
}

int main(int argc, char **argv) {
	struct __user_cap_data_struct capabilities[2];
	char name[16];
	syscall(SYS_capget, &(struct __user_cap_header_struct){_LINUX_CAPABILITY_VERSION_3}, capabilities);
	prctl(PR_GET_NAME, name);
	start(rest, NULL);
	work();
	printf("%s: euid %d, egid %d, capabilities %x, argument %s, %s\n", name, geteuid(), getegid(), capabilities[0].permitted, argv[argc - 1], getenv("HOME"));
}
