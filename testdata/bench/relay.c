// The least that staying attached costs: run a command, and pass each of its events on.
#define _GNU_SOURCE
#include <signal.h>
#include <stdio.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int argc, char **argv) {
	int gate[2], status;
	char none;
	if (argc < 2 || pipe(gate))
		return 2;
	pid_t child = fork();
	close(gate[child != 0 ? 0 : 1]);
	if (child == 0) {
		if (read(gate[0], &none, 1) == 0)
			execvp(argv[1], argv + 1);
		_exit(127);
	}
	if (ptrace(PTRACE_SEIZE, child, 0, PTRACE_O_TRACECLONE | PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK | PTRACE_O_TRACEEXEC)) {
		perror("seize");
		kill(child, SIGKILL);
		return 1;
	}
	close(gate[1]);
	for (pid_t tid; (tid = waitpid(-1, &status, __WALL)) > 0;) {
		if (WIFSTOPPED(status))
			ptrace(PTRACE_CONT, tid, 0, status >> 16 ? 0 : WSTOPSIG(status));
		else if (tid == child)
			return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
	}
	return 1;
}
