// Keeps a fork waiting in the kernel, with its copy of memory made, through a userfaultfd.
// That takes root, which it then gives up. Arguments: the plugin, a user and a group.
// The first line of input starts the fork. The second ends it, after a dlclose if it is "unload".
#define _GNU_SOURCE
#include <assert.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static int (*work)(int);

static void *forker(void *unused) {
	// The C library's fork would hold locks that dlclose needs.
	pid_t child = syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
	if (child == 0)
		_exit(work(1) != 4);
	int status;
	assert(waitpid(child, &status, 0) == child);
	printf("status %d\n", status);
	return unused;
}

int main(int argc, char **argv) {
	setvbuf(stdout, NULL, _IOLBF, 0);
	void *library = dlopen(argv[1], RTLD_NOW);
	work = dlsym(library, "plugin_work");
	long size = getpagesize();
	void *page = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	int faults = syscall(SYS_userfaultfd, O_NONBLOCK);
	if (ioctl(faults, UFFDIO_API, &(struct uffdio_api){UFFD_API, UFFD_FEATURE_EVENT_FORK}) != 0 ||
	    ioctl(faults, UFFDIO_REGISTER, &(struct uffdio_register){{(unsigned long)page, size}, UFFDIO_REGISTER_MODE_MISSING}) != 0) {
		puts("ready refused");
		return 0;
	}
	assert(setgid(atoi(argv[3])) == 0 && setuid(atoi(argv[2])) == 0);
	prctl(PR_SET_DUMPABLE, 1);
	prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
	puts("ready");

	char line[16];
	pthread_t thread;
	assert(fgets(line, sizeof line, stdin));
	pthread_create(&thread, NULL, forker, NULL);
	assert(poll(&(struct pollfd){faults, POLLIN}, 1, -1) == 1);
	puts("forking");
	assert(fgets(line, sizeof line, stdin));
	if (strcmp(line, "unload\n") == 0)
		dlclose(library);
	struct uffd_msg message;
	assert(read(faults, &message, sizeof message) == sizeof message);
	pthread_join(thread, NULL);
	pause();
}
