// Has a thread blocked half-way through each kind of transfer. Asked, it lets each end, and says how they did.
// Build it with -fexceptions, so that a cancelled thread must be unwound to run its cleanup.
#include "../target.h"
#include <netinet/in.h>
#include <poll.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <termios.h>

enum { SIZE = 1 << 19, FIRST = 1000 };
static char data[SIZE];
static __thread volatile int sigpipes;

struct transfer {
	const char *name;
	int (*open)(int *);
	long (*call)(struct transfer *);
	void (*end)(struct transfer *);
	int fds[2]; // the transfer's own is the second
	pthread_t thread;
	long result;
	int sigpipes, changed, cleaned;
	char *received;
};

static int local(int *fds) { return socketpair(AF_UNIX, SOCK_STREAM, 0, fds); }

static int timed(int *fds) { return local(fds) || setsockopt(fds[1], SOL_SOCKET, SO_SNDTIMEO, &(struct timeval){0, 900000}, sizeof(struct timeval)); }

static int patient(int *fds) { return local(fds) || setsockopt(fds[1], SOL_SOCKET, SO_SNDTIMEO, &(struct timeval){600}, sizeof(struct timeval)); }

static int tcp(int *fds) {
	struct sockaddr_in at = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
	socklen_t size = sizeof at;
	int listener = socket(AF_INET, SOCK_STREAM, 0), small = 32 << 10;
	fds[1] = socket(AF_INET, SOCK_STREAM, 0);
	setsockopt(listener, SOL_SOCKET, SO_RCVBUF, &small, sizeof small);
	setsockopt(fds[1], SOL_SOCKET, SO_SNDBUF, &small, sizeof small);
	return bind(listener, (void *)&at, size) || listen(listener, 1) || getsockname(listener, (void *)&at, &size) ||
		connect(fds[1], (void *)&at, size) || (fds[0] = accept(listener, 0, 0)) < 0;
}

static int terminal(int *fds) {
	struct termios raw;
	if ((fds[0] = posix_openpt(O_RDWR | O_NOCTTY)) < 0 || unlockpt(fds[0]) || tcgetattr(fds[1] = open(ptsname(fds[0]), O_RDWR | O_NOCTTY), &raw))
		return -1;
	cfmakeraw(&raw);
	return tcsetattr(fds[1], TCSANOW, &raw);
}

static long by_write(struct transfer *t) { return write(t->fds[1], data, SIZE); }

static long by_send(struct transfer *t) { return send(t->fds[1], data, SIZE, 0); }

static const struct iovec pieces[] = {{data, 777}, {data + 777, 0}, {data + 777, 400000}, {data + 400777, SIZE - 400777}};

static long by_writev(struct transfer *t) { return writev(t->fds[1], pieces, 4); }

// It sends a descriptor too, which must arrive once.
static long by_sendmsg(struct transfer *t) {
	struct { struct cmsghdr header; int fd; } control = {{.cmsg_len = CMSG_LEN(sizeof(int)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS}};
	struct msghdr message = {.msg_iov = (void *)pieces, .msg_iovlen = 4, .msg_control = &control, .msg_controllen = sizeof control}, before;
	memcpy(&before, &message, sizeof message);
	long result = sendmsg(t->fds[1], &message, 0);
	t->changed = memcmp(&before, &message, sizeof message) != 0;
	return result;
}

static long by_sendfile(struct transfer *t) {
	int file = memfd_create("data", 0);
	off_t at = 0;
	long result = write(file, data, SIZE) < 0 ? -1 : sendfile(t->fds[1], file, &at, 2 * SIZE);
	t->changed = at != result;
	return result;
}

static long by_splice(struct transfer *t) {
	int fds[2];
	if (pipe(fds) || fcntl(fds[1], F_SETPIPE_SZ, SIZE) < 0 || write(fds[1], data, SIZE) < 0)
		return -1;
	return splice(fds[0], NULL, t->fds[1], NULL, 2 * SIZE, 0);
}

static long by_recv(struct transfer *t) { return write(t->fds[0], data, FIRST) < 0 ? -1 : recv(t->fds[1], t->received, SIZE, MSG_WAITALL); }

static long by_recvmsg(struct transfer *t) {
	struct iovec halves[] = {{t->received, 2 * FIRST}, {t->received + 2 * FIRST, SIZE - 2 * FIRST}};
	return write(t->fds[0], data, FIRST) < 0 ? -1 : recvmsg(t->fds[1], &(struct msghdr){.msg_iov = halves, .msg_iovlen = 2}, MSG_WAITALL);
}

// Makes the call itself, with something of its own in all that a system call preserves and the stub uses.
static long by_hand(struct transfer *t) {
	long kept = 1;
#if defined(__x86_64__)
	register long r10 asm("r10") = 10, r8 asm("r8") = 8, r9 asm("r9") = 9;
	long result = SYS_write, fd = t->fds[1], from = (long)data, size = SIZE, zone;
	char carry, overflow;
	asm volatile("sub $128, %%rsp; movq $77, -128(%%rsp); mov $0x80, %%cl; add %%cl, %%cl; syscall; setc %[c]; seto %[o]; mov -128(%%rsp), %[z]; add $128, %%rsp"
		: "+a"(result), "+D"(fd), "+S"(from), "+d"(size), "+r"(r10), "+r"(r8), "+r"(r9), [c] "=&r"(carry), [o] "=&r"(overflow), [z] "=&r"(zone)
		:: "rcx", "r11", "memory");
	kept = r10 == 10 && r8 == 8 && r9 == 9 && carry && overflow && zone == 77 && fd == t->fds[1];
#elif defined(__i386__)
	long result = SYS_write, fd = t->fds[1], from = (long)data, size = SIZE, si = 6, di = 7;
	asm volatile("stc; int $0x80; adc $0, %%edi" : "+a"(result), "+b"(fd), "+c"(from), "+d"(size), "+S"(si), "+D"(di)::"memory");
	kept = si == 6 && di == 8 && fd == t->fds[1];
#elif defined(__aarch64__)
	register long result asm("x0") = t->fds[1], from asm("x1") = (long)data, size asm("x2") = SIZE, x3 asm("x3") = 3, x4 asm("x4") = 4;
	register long x5 asm("x5") = 5, x8 asm("x8") = SYS_write, x16 asm("x16") = 16, x17 asm("x17") = 17;
	asm volatile("cmp x3, x3; svc 0; cinc x3, x3, eq" : "+r"(result), "+r"(from), "+r"(size), "+r"(x3), "+r"(x4), "+r"(x5), "+r"(x8), "+r"(x16), "+r"(x17)::"memory", "cc");
	kept = x3 == 4 && x4 == 4 && x5 == 5 && x8 == SYS_write && x16 == 16 && x17 == 17;
#else
	long from = (long)data, size = SIZE, result = by_write(t);
#endif
	t->changed = !kept || from != (long)data || size != SIZE;
	return result;
}

static void note_cleanup(struct transfer **t) { (*t)->cleaned = 1; }

KEEP static long with_cleanup(struct transfer *t) {
	__attribute__((cleanup(note_cleanup))) struct transfer *guard = t;
	return by_write(guard);
}

KEEP static void *transfer(void *arg) {
	struct transfer *t = arg;
	prctl(PR_SET_NAME, t->name);
	t->result = t->call(t);
	t->sigpipes = sigpipes;
	return NULL;
}

static void tell(struct transfer *t, const char *more) {
	say("%s: %s, %d SIGPIPE%s%s", t->name, t->result == SIZE ? "whole" : t->result > 0 ? "short" : "nothing", t->sigpipes, t->changed ? ", changed" : "", more);
}

// Reads until the thread has ended and nothing more comes, and compares that with what the thread says that it sent.
static void drain(struct transfer *t) {
	long got = 0, n, descriptors = 0;
	for (int ended = 0, ready; (ready = poll(&(struct pollfd){t->fds[0], POLLIN}, 1, ended && got >= t->result ? 0 : 1)) || !ended || got < t->result;) {
		char control[64];
		struct msghdr message = {.msg_iov = &(struct iovec){t->received + got, 2 * SIZE - got}, .msg_iovlen = 1, .msg_control = control, .msg_controllen = sizeof control};
		if (!ready)
			ended = ended || !pthread_tryjoin_np(t->thread, NULL);
		else if ((n = recvmsg(t->fds[0], &message, 0)) >= 0)
			got += n, descriptors += message.msg_controllen > 0;
		else
			got += read(t->fds[0], t->received + got, 2 * SIZE - got);
	}
	tell(t, got != t->result || memcmp(t->received, data, got) ? ", corrupt" : descriptors > 1 ? ", descriptor repeated" : "");
}

static void feed(struct transfer *t) {
	for (long sent = FIRST, n; pthread_tryjoin_np(t->thread, NULL); usleep(200))
		if ((n = send(t->fds[0], data + sent, SIZE - sent, MSG_DONTWAIT)) > 0)
			sent += n;
	tell(t, memcmp(t->received, data, t->result) ? ", corrupt" : "");
}

static void wait_for_it(struct transfer *t) {
	pthread_join(t->thread, NULL);
	tell(t, t->cleaned ? ", cleaned up" : "");
}

static void hang_up(struct transfer *t) { close(t->fds[0]), wait_for_it(t); }

// The error of a reset connection is for the next call.
static void reset(struct transfer *t) {
	close(t->fds[0]);
	pthread_join(t->thread, NULL);
	while (t->result > 0 && send(t->fds[1], data, 1, MSG_NOSIGNAL) > 0)
		;
	tell(t, errno == ECONNRESET ? ", then ECONNRESET" : ", then another error");
}

static void interrupt(struct transfer *t) { pthread_kill(t->thread, SIGUSR1), wait_for_it(t); }

static void cancel(struct transfer *t) { pthread_cancel(t->thread), wait_for_it(t); }

static struct transfer transfers[] = {
	{"pipe", pipe, by_write, drain},
	{"unix", local, by_write, drain},
	{"tcp", tcp, by_write, drain},
	{"terminal", terminal, by_write, drain},
	{"writev", pipe, by_writev, drain},
	{"send", patient, by_send, drain},
	{"sendmsg", local, by_sendmsg, drain},
	{"sendfile", local, by_sendfile, drain},
	{"splice", local, by_splice, drain},
	{"recv", local, by_recv, feed},
	{"recvmsg", tcp, by_recvmsg, feed},
	{"registers", pipe, by_hand, drain},
	{"pipe-closed", pipe, by_write, hang_up},
	{"unix-closed", local, by_write, hang_up},
	{"recv-closed", local, by_recv, hang_up},
	{"tcp-reset", tcp, by_write, reset},
	{"handled", pipe, by_write, interrupt},
	{"cancelled", pipe, with_cleanup, cancel},
	{"timed-out", timed, by_write, wait_for_it},
};

static void on_signal(int signal) { sigpipes += signal == SIGPIPE; }

static void stay_in_handler(int signal) {
	say("handling");
	for (;;)
		pause();
}

int main(int argc, char **argv) {
	int count = sizeof transfers / sizeof *transfers, threads = 1;
	for (int i = 0; i < SIZE; i++)
		data[i] = i * 2654435761u >> 13;
	struct sigaction restarting = {.sa_handler = on_signal, .sa_flags = SA_RESTART};
	sigaction(SIGPIPE, &restarting, NULL);
	sigaction(SIGUSR1, &restarting, NULL);
	signal(SIGUSR2, stay_in_handler);
	for (struct transfer *t = transfers; t < transfers + count; t++)
		if (!t->open(t->fds)) { // a machine may lack a network or terminals
			t->received = malloc(2 * SIZE);
			t->thread = start(transfer, t);
			threads += t->open != timed;
		}
	say("ready %d %d", getpid(), threads);
	asked();
	for (struct transfer *t = transfers; t < transfers + count; t++)
		if (t->received)
			t->end(t);
	say("end");
}
