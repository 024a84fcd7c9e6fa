// Makes each wait twice. It meets a signal that is ignored and then one that is handled, and says which ended it.
// With an argument it first waits for a line of input.
#include "../target.h"
#include <sys/epoll.h>
#include <sys/sem.h>
#include <sys/socket.h>

enum { SECONDS = 20 };
static volatile int handled, began, ended;
static int epoll, sockets[2], semaphore;
static sigset_t none, urgent;
static pthread_t waiter;

// The ignored signal is held back until the handler returns, and so stops a traced thread just as it gets its EINTR.
static void on_signal(int signal) {
	handled = 1;
	raise(SIGWINCH);
}

static void await_sleep(int round) {
	for (char state = 0; state != 'S' && ended < round; usleep(500)) {
		FILE *stat = fopen("/proc/self/stat", "r");
		if (fscanf(stat, "%*d %*s %c", &state) != 1)
			abort();
		fclose(stat);
	}
}

static void *pester(void *unused) {
	for (int round = 1;; round++) {
		while (began < round)
			usleep(500);
		await_sleep(round);
		pthread_kill(waiter, SIGWINCH);
		await_sleep(round);
		if (ended < round)
			pthread_kill(waiter, SIGUSR1);
	}
	return unused;
}

static int in_recv(void) { return recv(sockets[0], &(char){0}, 1, 0); }
static int in_sigtimedwait(void) { return syscall(SYS_rt_sigtimedwait, &none, NULL, (long[]){SECONDS, 0}, 8); } // musl would retry
static int in_semtimedop(void) { return semtimedop(semaphore, &(struct sembuf){0, -1, 0}, 1, &(struct timespec){SECONDS, 0}); }
static int in_epoll_wait(void) { return epoll_wait(epoll, &(struct epoll_event){0}, 1, SECONDS * 1000); }

static int in_epoll_pwait(void) {
	pthread_sigmask(SIG_BLOCK, &urgent, NULL);
	int result = epoll_pwait(epoll, &(struct epoll_event){0}, 1, SECONDS * 1000, &none);
	sigset_t after;
	pthread_sigmask(SIG_UNBLOCK, &urgent, &after);
	return sigismember(&after, SIGUSR1) ? result : 0;
}

static void twice(const char *name, int (*wait)(void)) {
	for (int i = 0; i < 2; i++) {
		handled = 0, began++;
		int interrupted = wait() < 0 && errno == EINTR, by_handler = handled;
		ended++;
		say("%s: %s", name, !interrupted ? "not interrupted" : by_handler ? "ended by the handler" : "ended by an ignored signal");
	}
}

int main(int argc, char **argv) {
	static char stack[64 << 10];
	struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_ONSTACK};
	sigaddset(&action.sa_mask, SIGWINCH);
	sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL);
	sigaction(SIGUSR1, &action, NULL);
	sigaddset(&urgent, SIGUSR1);
	epoll = epoll_create1(0);
	socketpair(AF_UNIX, SOCK_STREAM, 0, sockets);
	setsockopt(sockets[0], SOL_SOCKET, SO_RCVTIMEO, &(struct timeval){SECONDS, 0}, sizeof(struct timeval));
	if (argc > 1)
		say("ready"), asked();
	waiter = pthread_self();
	start(pester, NULL);
	twice("recv", in_recv);
	if (argc > 1)
		return 0;
	twice("sigtimedwait", in_sigtimedwait);
	semaphore = semget(IPC_PRIVATE, 1, 0600);
	twice("semtimedop", in_semtimedop);
	semctl(semaphore, 0, IPC_RMID);
	twice("epoll_wait", in_epoll_wait);
	twice("epoll_pwait", in_epoll_pwait);
}
