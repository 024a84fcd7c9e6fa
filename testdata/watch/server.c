// A server with an event loop, a client that keeps it busy, and a pool of workers. A line of input plants a trouble in it.
#include "../target.h"
#include <sys/epoll.h>

static int requests[2], replies[2];
static volatile int ended;
static pthread_mutex_t ledger = PTHREAD_MUTEX_INITIALIZER, accounts = PTHREAD_MUTEX_INITIALIZER;
static pthread_barrier_t both;

KEEP static void rebuild_index(void) {
	while (!ended)
		BURN(1000);
}

KEEP static void ask_upstream(void) {
	while (!ended)
		usleep(1000);
}

KEEP static void handle(char request) {
	if (request == 's')
		rebuild_index();
	else if (request == 'w')
		ask_upstream();
	else
		BURN(5000);
	(void)!write(replies[1], "", 1);
}

static void *loop(void *unused) {
	int events = epoll_create1(0);
	struct epoll_event event = {.events = EPOLLIN};
	epoll_ctl(events, EPOLL_CTL_ADD, requests[0], &event);
	for (char request;;)
		if (epoll_wait(events, &event, 1, -1) == 1 && read(requests[0], &request, 1) == 1)
			handle(request);
}

static void *client(void *unused) {
	for (char reply;; usleep(500))
		(void)!(write(requests[1], "r", 1) + read(replies[0], &reply, 1));
}

KEEP static void *take(void *first) {
	pthread_mutex_lock(first);
	pthread_barrier_wait(&both);
	pthread_mutex_lock(first == &ledger ? &accounts : &ledger);
	return NULL;
}

KEEP static void *audit(void *unused) {
	pthread_mutex_lock(&ledger);
	pthread_mutex_unlock(&ledger);
	return NULL;
}

static void *worker(void *unused) {
	for (;; usleep(100000 + random() % 100000))
		BURN(2000);
}

KEEP static void *batch(void *unused) {
	for (;;)
		BURN(100000);
}

int main(int argc, char **argv) {
	(void)!(pipe(requests) + pipe(replies));
	pthread_barrier_init(&both, NULL, 2);
	start(loop, NULL);
	start(client, NULL);
	for (int i = 0; argc > 1 && i < atoi(argv[1]); i++)
		start(worker, NULL);
	say("ready");
	for (char line[32]; fgets(line, sizeof line, stdin); say("done")) {
		switch (line[0]) {
		case 's': // spin
		case 'w': // wait
			ended = 0;
			(void)!write(requests[1], line, 1);
			break;
		case 'e': // end those
			ended = 1;
			break;
		case 'l': // lock
			pthread_mutex_lock(&ledger);
			for (int i = 0; i < 3; i++)
				start(audit, NULL);
			break;
		case 'u': // unlock
			pthread_mutex_unlock(&ledger);
			break;
		case 'd': // deadlock
			start(take, &ledger);
			start(take, &accounts);
			break;
		case 'b':
			start(batch, NULL);
			break;
		case 'c':
			*(volatile int *)NULL = 0;
		}
	}
}
