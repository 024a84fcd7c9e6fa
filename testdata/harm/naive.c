// The control of the harm tests: a tracer written the usual way.
//   naive once PID     stop every thread once
//   naive seize TID    stop a thread again and again
//   naive tree PID     the same with the main threads of a process and its descendants
//   naive attach TID   the same with PTRACE_ATTACH
//   naive stay TID     stay attached, and pass on the signals that waitpid takes
#include "../target.h"
#include <dirent.h>
#include <sys/ptrace.h>

static void stop(int tid, int attach) {
	int status;
	if (attach ? ptrace(PTRACE_ATTACH, tid, 0, 0) : ptrace(PTRACE_SEIZE, tid, 0, 0) || ptrace(PTRACE_INTERRUPT, tid, 0, 0))
		return;
	waitpid(tid, &status, __WALL);
	long signal = status >> 16 || WSTOPSIG(status) == SIGSTOP ? 0 : WSTOPSIG(status);
	BURN(5000); // the copy of a stack
	ptrace(PTRACE_DETACH, tid, 0, signal);
}

static void stop_tree(int pid) {
	char path[64];
	stop(pid, 0);
	snprintf(path, sizeof path, "/proc/%d/task/%d/children", pid, pid);
	FILE *children = fopen(path, "r");
	for (int child; children && fscanf(children, "%d", &child) == 1;)
		stop_tree(child);
	if (children)
		fclose(children);
}

int main(int argc, char **argv) {
	int status;
	if (!strcmp(argv[1], "stay") && ptrace(PTRACE_SEIZE, atoi(argv[2]), 0, 0) == 0)
		while (waitpid(-1, &status, __WALL) > 0) {
			usleep(100);
			ptrace(PTRACE_CONT, atoi(argv[2]), 0, WSTOPSIG(status));
		}
	for (; !strcmp(argv[1], "tree"); usleep(200))
		stop_tree(atoi(argv[2]));
	if (strcmp(argv[1], "once"))
		for (;; usleep(50))
			stop(atoi(argv[2]), !strcmp(argv[1], "attach"));
	char path[64];
	snprintf(path, sizeof path, "/proc/%s/task", argv[2]);
	DIR *tasks = opendir(path);
	for (struct dirent *task; (task = readdir(tasks));)
		if (atoi(task->d_name))
			stop(atoi(task->d_name), 0);
}
