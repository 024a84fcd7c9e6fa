// One thread blocks in each call that a stop can disturb. Each line of input
// is answered with the calls that have noticed anything.
#include "../target.h"
#include <alloca.h>
#include <linux/aio_abi.h>
#include <linux/futex.h>
#include <linux/io_uring.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/sem.h>
#include <sys/socket.h>

enum { LONG = 1000 };
static char big[4 << 20]; // more than a pipe holds, with 64 KiB pages too
static struct timespec ppoll_left = {LONG, 0}, select_left = {LONG, 0};
static int semaphore;

static int pipe_end(int which) { int fds[2]; return pipe(fds) ? -1 : fds[which]; }

static int socket_with(int type, int bytes_ready) {
	int fds[2];
	socketpair(AF_UNIX, type, 0, fds);
	if (bytes_ready)
		send(fds[1], big, bytes_ready, 0);
	return fds[0];
}

static void in_nanosleep(void) { nanosleep(&(struct timespec){LONG, 0}, NULL); }
static void in_poll(void) { poll(NULL, 0, LONG * 1000); }
static void in_futex(void) { syscall(SYS_futex, &(int){0}, FUTEX_WAIT, 0, NULL); }
static void in_pause(void) { pause(); }
static void in_read(void) { (void)!read(pipe_end(0), big, 1); }
static void in_recv(void) { recv(socket_with(SOCK_STREAM, 0), big, 1, 0); }
static void in_epoll_wait(void) { epoll_wait(epoll_create1(0), &(struct epoll_event){0}, 1, LONG * 1000); }
static void in_semop(void) { semop(semaphore, &(struct sembuf){0, -1, 0}, 1); }
static void in_pipe_write(void) { (void)!write(pipe_end(1), big, sizeof big); }
static void in_socket_write(void) { (void)!write(socket_with(SOCK_STREAM, 0), big, sizeof big); }
static void in_waitall(void) { recv(socket_with(SOCK_STREAM, 1), big, 2, MSG_WAITALL); }
static void in_ppoll(void) { syscall(SYS_ppoll, NULL, 0, &ppoll_left, NULL, 8); }
static void in_select(void) { syscall(SYS_pselect6, 0, NULL, NULL, NULL, &select_left, NULL); }

static void in_accept(void) {
	int fd = socket(AF_UNIX, SOCK_STREAM, 0);
	bind(fd, &(struct sockaddr){.sa_family = AF_UNIX}, sizeof(sa_family_t));
	listen(fd, 1);
	accept(fd, NULL, NULL);
}

static void in_sigwaitinfo(void) {
	sigset_t set;
	sigemptyset(&set);
	sigaddset(&set, SIGUSR2);
	sigwaitinfo(&set, NULL);
}

static void in_io_getevents(void) {
	aio_context_t context = 0;
	if (syscall(SYS_io_setup, 1, &context))
		pause();
	syscall(SYS_io_getevents, context, 1, 1, &(struct io_event){0}, NULL);
}

static void in_io_uring_enter(void) {
	int ring = syscall(SYS_io_uring_setup, 1, &(struct io_uring_params){0});
	if (ring < 0)
		pause(); // many containers forbid it
	syscall(SYS_io_uring_enter, ring, 0, 1, IORING_ENTER_GETEVENTS, NULL, 0);
}

static void in_timed_recv(void) {
	int fd = socket_with(SOCK_STREAM, 0);
	setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){LONG, 0}, sizeof(struct timeval));
	recv(fd, big, 1, 0);
}

static void in_recvmmsg(void) {
	struct iovec byte = {big, 1};
	struct mmsghdr two[2] = {{.msg_hdr = {.msg_iov = &byte, .msg_iovlen = 1}}, {.msg_hdr = {.msg_iov = &byte, .msg_iovlen = 1}}};
	recvmmsg(socket_with(SOCK_DGRAM, 1), two, 2, 0, NULL);
}

#define CALL(name) {#name, in_##name, 0}
static struct call {
	const char *name;
	void (*block)(void);
	volatile int returned;
} calls[] = {
	CALL(nanosleep), CALL(poll), CALL(futex), CALL(pause), CALL(read), CALL(recv), CALL(accept),
	CALL(epoll_wait), CALL(semop), CALL(sigwaitinfo), CALL(io_getevents), CALL(io_uring_enter), CALL(timed_recv),
	CALL(pipe_write), CALL(socket_write), CALL(waitall), CALL(recvmmsg), CALL(ppoll), CALL(select),
};
enum { CALLS = sizeof calls / sizeof *calls };

static volatile int frame_size = 64;

KEEP static void *run(void *arg) {
	struct call *call = arg;
#ifdef ALLOCA // only the frame pointer leads past this frame, and only a stop gives that
	*(char *volatile)alloca(frame_size) = 0;
#endif
	prctl(PR_SET_NAME, call->name);
	call->block();
	for (call->returned = 1;;)
		pause();
}

static void on_signal(int signal) {}

int main(int argc, char **argv) {
	if (argc > 1 && !strcmp(argv[1], "handlers"))
		signal(SIGUSR1, on_signal);
	semaphore = semget(IPC_PRIVATE, 1, 0600);
	for (int i = 0; i < CALLS; i++)
		start(run, &calls[i]);
	say("ready %d", CALLS + 1);
	while (asked()) {
		printf("noticed:");
		for (int i = 0; i < CALLS; i++)
			if (calls[i].returned)
				printf(" %s", calls[i].name);
		say("%s%s", ppoll_left.tv_sec == LONG ? "" : " ppoll", select_left.tv_sec == LONG ? "" : " select");
	}
	semctl(semaphore, 0, IPC_RMID);
}
