// Makes large transfers that never wait, and some that are short of themselves. Asked, it names those that went wrong.
#include "../target.h"
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/uio.h>

enum { SIZE = 1 << 18, LIMIT = SIZE + 4096 };
static char buffer[SIZE], wrong[400];
static volatile int oversized, rounds;

static void check(const char *name, int right) {
	if (!right && !strstr(wrong, name))
		strcat(strcat(wrong, " "), name);
}

static void on_oversize(int signal) { oversized++; }

static void *report(void *unused) {
	while (asked())
		say("after %d rounds, wrong:%s", rounds, wrong);
	exit(0);
}

int main(void) {
	int zero = open("/dev/zero", O_RDONLY), random = open("/dev/urandom", O_RDONLY);
	int from = memfd_create("from", 0), to = memfd_create("to", 0), pipes[2], packets[2];
	if (write(from, buffer, SIZE) < 0 || pipe2(pipes, O_NONBLOCK) || socketpair(AF_UNIX, SOCK_SEQPACKET, 0, packets))
		return 1;
	setrlimit(RLIMIT_FSIZE, &(struct rlimit){LIMIT, LIMIT});
	signal(SIGXFSZ, on_oversize);
	start(report, NULL);
	say("ready");
	for (;; rounds++) {
		for (int i = 0; i < 16; i++) {
			check("zero", read(zero, buffer, SIZE) == SIZE);
			check("readv", readv(zero, (struct iovec[]){{buffer, SIZE / 2}, {buffer + SIZE / 2, SIZE / 2}}, 2) == SIZE);
			check("sendfile", !lseek(to, 0, SEEK_SET) && sendfile(to, from, &(off_t){0}, 2 * SIZE) == SIZE);
			check("size-limit", write(to, buffer, SIZE) == LIMIT - SIZE && !oversized);
			long fitted = write(pipes[1], buffer, SIZE);
			check("non-blocking", fitted < SIZE && read(pipes[0], buffer, SIZE) == fitted);
			check("packet", write(packets[1], buffer, 64) == 64 && recv(packets[0], buffer, SIZE, MSG_WAITALL) == 64);
		}
		check("urandom", read(random, buffer, SIZE) == SIZE);
		check("getrandom", syscall(SYS_getrandom, buffer, SIZE, 0) == SIZE);
	}
}
