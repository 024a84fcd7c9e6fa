// Programs that a tracer changes in ways that are easy to miss. The argument picks one.
#include "../target.h"
#include <linux/filter.h>
#include <linux/io_uring.h>
#include <linux/seccomp.h>
#include <sys/epoll.h>

enum { MS = 1000000 };

// Says how a wait of 600 ms ends that gets a signal near its end, and SIGCONT after a SIGSTOP.
static void late(int signal) {
	if (!fork()) {
		usleep(450000);
		kill(getppid(), signal);
		usleep(50000);
		if (signal == SIGSTOP)
			kill(getppid(), SIGCONT);
		usleep(100000); // or its SIGCHLD would come in the same moment
		_exit(0);
	}
	long began = nanos(CLOCK_MONOTONIC);
	int failed = epoll_wait(epoll_create1(0), &(struct epoll_event){0}, 1, 600);
	long took = (nanos(CLOCK_MONOTONIC) - began) / MS;
	say("%s", failed ? "EINTR" : took < 600 ? "early" : took < 1000 ? "on time" : "late");
}

// Works and naps by turns, under a filter that punishes restart_syscall with death.
static void filtered(void) {
	struct sock_filter rules[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_restart_syscall, 0, 1),
		BPF_STMT(BPF_RET, SECCOMP_RET_KILL_PROCESS),
		BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
	};
	prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
	prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, rules});
	say("ready");
	for (;; usleep(20))
		BURN(3000);
}

// Has a child that shares its memory until input comes, and then executes a program.
static void shared(char **argv) {
	if (!vfork()) {
		dprintf(1, "child %d\n", getpid());
		asked();
		execv(argv[0], argv);
	}
	pause();
}

// Has a child that crashes as the first process of a PID namespace.
static void init(void) {
	int status;
	if (unshare(CLONE_NEWUSER | CLONE_NEWPID))
		say("no namespaces");
	else if (!fork())
		*(volatile int *)0 = 0;
	else if (wait(&status) > 0)
		say("signal %d", WTERMSIG(status));
}

// Has a thread that the kernel starts, and that polls a ring for two seconds.
static void ring(void) {
	struct io_uring_params polled = {.flags = IORING_SETUP_SQPOLL, .sq_thread_idle = 2000};
	int fd = syscall(SYS_io_uring_setup, 8, &polled);
	syscall(SYS_io_uring_enter, fd, 0, 0, IORING_ENTER_SQ_WAKEUP, 0, 0);
	say("ready %s", fd < 0 ? strerror(errno) : "");
	asked();
}

// Submits a timeout of a second and waits for it in the same call, which a signal that it ignores ends.
static void submit(void) {
	struct io_uring_params p = {0};
	int fd = syscall(SYS_io_uring_setup, 8, &p);
	if (fd < 0)
		return (void)say("no io_uring");
	char *queue = mmap(0, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, fd, IORING_OFF_SQ_RING);
	struct io_uring_sqe *entry = mmap(0, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, fd, IORING_OFF_SQES);
	*entry = (struct io_uring_sqe){.opcode = IORING_OP_TIMEOUT, .addr = (long)&(struct __kernel_timespec){1}, .len = 1};
	*(unsigned *)(queue + p.sq_off.tail) = 1;
	if (!fork())
		_exit(usleep(50000));
	syscall(SYS_io_uring_enter, fd, 1, 1, IORING_ENTER_GETEVENTS, 0, 0);
	say("%u completed", *(volatile unsigned *)(queue + p.cq_off.tail));
}

static void *raiser(void *unused) {
	for (;;)
		raise(SIGWINCH);
}

// Has threads that raise signals without end, and exits once it has raised a few itself.
static void storm(void) {
	for (int i = 0; i < 8; i++)
		pthread_create(&(pthread_t){0}, NULL, raiser, NULL);
	for (int i = 0; i < 10; i++)
		raise(SIGWINCH);
}

int main(int argc, char **argv) {
	if (!strcmp(argv[1], "late"))
		late(atoi(argv[2]));
	if (!strcmp(argv[1], "filtered"))
		filtered();
	if (!strcmp(argv[1], "shared"))
		shared(argv + 2);
	if (!strcmp(argv[1], "init"))
		init();
	if (!strcmp(argv[1], "ring"))
		ring();
	if (!strcmp(argv[1], "submit"))
		submit();
	if (!strcmp(argv[1], "storm"))
		storm();
}
