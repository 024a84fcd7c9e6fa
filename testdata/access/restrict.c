// Puts an obstacle in the way of tracing:
//   restrict errno|kill CMD...   runs CMD under a seccomp filter that does that on ptrace
//   restrict undumpable|zombie   waits as such a process, or as the parent of one
#include "../target.h"
#include <linux/filter.h>
#include <linux/seccomp.h>

int main(int argc, char **argv) {
	if (argc == 2) {
		pid_t pid = getpid();
		if (!strcmp(argv[1], "undumpable"))
			prctl(PR_SET_DUMPABLE, 0);
		else if ((pid = fork()) == 0)
			_exit(0);
		waitid(P_PID, pid, &(siginfo_t){0}, WEXITED | WNOWAIT);
		say("ready %d", pid);
		return asked();
	}
	struct sock_filter filter[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_ptrace, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, strcmp(argv[1], "kill") ? SECCOMP_RET_ERRNO | EPERM : SECCOMP_RET_KILL_PROCESS),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
	if (prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, filter}) == 0)
		execv(argv[2], argv + 2);
	perror("restrict");
	return 99;
}
