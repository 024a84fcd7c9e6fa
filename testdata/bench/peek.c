// The least that a dump without stops takes: for each thread its name and state, its pc and sp,
// two pages of its stack, and the scheduler's word, before and after, that it did not run meanwhile.
// Argument: the process.
#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int open_in(DIR *tasks, const char *tid, const char *file) {
	char path[300];
	snprintf(path, sizeof path, "%s/%s", tid, file);
	return openat(dirfd(tasks), path, O_RDONLY);
}

static char *text_of(int fd, char text[static 1024]) {
	ssize_t size = pread(fd, text, 1023, 0);
	text[size < 0 ? 0 : size] = 0;
	return text;
}

int main(int argc, char **argv) {
	static char stack[8192], text[1024], before[1024];
	snprintf(text, sizeof text, "/proc/%s/task", argv[argc - 1]);
	DIR *tasks = opendir(text);
	if (!tasks) {
		perror(text);
		return 1;
	}
	int memory = open_in(tasks, argv[argc - 1], "mem"), copied = 0;
	for (struct dirent *entry; (entry = readdir(tasks));) {
		int stat = open_in(tasks, entry->d_name, "stat"), schedstat = open_in(tasks, entry->d_name, "schedstat");
		int syscall = open_in(tasks, entry->d_name, "syscall");
		unsigned long sp;
		text_of(stat, text), text_of(schedstat, before);
		if (sscanf(text_of(syscall, text), "%*d %*s %*s %*s %*s %*s %*s %lx", &sp) == 1) {
			// The page after the next may be another thread's.
			size_t size = sizeof stack - sp % 4096;
			copied += pread(memory, stack, size, sp) > 0 && strcmp(before, text_of(schedstat, text)) == 0;
		}
		close(stat), close(schedstat), close(syscall);
	}
	printf("%d stacks\n", copied);
}
