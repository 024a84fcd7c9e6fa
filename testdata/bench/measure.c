// Runs a command with its output in a file, and prints its wall-clock and CPU time in nanoseconds
// and its peak memory in bytes. A child's peak counts its parent's, so the parent has to be small.
// Arguments: the file, and the command.
#include <fcntl.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static long nanos(void) {
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000000L + now.tv_nsec;
}

int main(int argc, char **argv) {
	int status, output = argc < 3 ? -1 : open(argv[1], O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
	if (output < 0)
		return 1;
	long start = nanos();
	pid_t child = vfork();
	if (child == 0) {
		dup2(output, 1), dup2(output, 2);
		execvp(argv[2], argv + 2);
		_exit(127);
	}
	struct rusage used;
	if (wait4(child, &status, 0, &used) != child)
		return 1;
	long wall = nanos() - start;
	long cpu = (used.ru_utime.tv_sec + used.ru_stime.tv_sec) * 1000000L + used.ru_utime.tv_usec + used.ru_stime.tv_usec;
	printf("%ld %ld %ld\n", wall, cpu * 1000, used.ru_maxrss * 1024);
	return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}
