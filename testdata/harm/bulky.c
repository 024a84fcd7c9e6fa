// Aborts with a core of more than the given size, which takes a while to write.
// With a second argument its seccomp filter kills it instead, which no tracer hears of beforehand.
#include "../target.h"
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/resource.h>

char *volatile bulk;

int main(int argc, char **argv) {
	struct rlimit limit;
	getrlimit(RLIMIT_CORE, &limit);
	limit.rlim_cur = limit.rlim_max;
	setrlimit(RLIMIT_CORE, &limit);
	bulk = memset(malloc(atol(argv[1])), 1, atol(argv[1]));
	say("ready");
	if (argc > 2) {
		prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
		prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){1, &(struct sock_filter)BPF_STMT(BPF_RET, SECCOMP_RET_KILL_PROCESS)});
	}
	abort();
}
