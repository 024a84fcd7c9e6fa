// A thread for each kind of wait, named after it. It needs a directory to write in.
#include "scene.h"
#include <arpa/inet.h>
#include <fcntl.h>
#include <poll.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/file.h>
#include <sys/select.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <sys/wait.h>

// The descriptors have fixed numbers, for the test to expect.
enum { EMPTY = 50, FULL, TCP, CLIENT, UNIX, UDP, EVENT, EPOLL, FLOCK, RECORD };

pthread_cond_t work_to_do = PTHREAD_COND_INITIALIZER;
pthread_barrier_t finish_line;
sem_t tickets;
int raw_word;
static pid_t child;
static pthread_t sleeper;
static char buffer[1 << 20];

static void in_read(void) { exit(read(EMPTY, buffer, 1)); }
static void in_write(void) { exit(write(FULL, buffer, sizeof buffer)); }
static void in_accept(void) { accept(TCP, NULL, NULL); }
static void in_recv(void) { recv(CLIENT, buffer, 1, 0); }
static void in_unix(void) { accept(UNIX, NULL, NULL); }
static void in_udp(void) { recv(UDP, buffer, 1, 0); }
static void in_epoll(void) { epoll_wait(EPOLL, &(struct epoll_event){0}, 1, -1); }
static void in_poll(void) { poll((struct pollfd[]){{EMPTY, POLLIN}, {-1}, {EVENT, POLLIN}}, 3, 3600000); }
static void in_flock(void) { flock(FLOCK, LOCK_EX); }
static void in_record(void) { lockf(RECORD, F_LOCK, 0); }
static void in_fifo(void) { open("fifo", O_RDONLY); }
static void in_waitpid(void) { waitpid(child, NULL, 0); }
static void in_wait(void) { wait(NULL); }
static void in_sleep(void) { sleep(3600); }
static void in_join(void) { pthread_join(sleeper, NULL); }
static void in_semaphore(void) { sem_wait(&tickets); }
static void in_barrier(void) { pthread_barrier_wait(&finish_line); }
static void in_futex(void) { syscall(SYS_futex, &raw_word, 128, 0, NULL); }

static void in_select(void) {
	fd_set set;
	FD_ZERO(&set);
	FD_SET(EVENT, &set);
	select(EVENT + 1, &set, NULL, NULL, NULL);
}

static void in_condition(void) {
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
	pthread_mutex_lock(&lock);
	pthread_cond_wait(&work_to_do, &lock);
}

static struct sockaddr_in on_loopback(int fd, int type) {
	struct sockaddr_in address = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
	dup2(socket(AF_INET, type, 0), fd);
	bind(fd, (struct sockaddr *)&address, sizeof address);
	listen(fd, 1);
	getsockname(fd, (struct sockaddr *)&address, &(socklen_t){sizeof address});
	return address;
}

static void open_sockets(void) {
	struct sockaddr_in server = on_loopback(TCP, SOCK_STREAM), udp = on_loopback(UDP, SOCK_DGRAM);
	dup2(socket(AF_INET, SOCK_STREAM, 0), CLIENT);
	connect(CLIENT, (struct sockaddr *)&server, sizeof server);
	accept(TCP, NULL, NULL);
	dup2(socket(AF_UNIX, SOCK_STREAM, 0), UNIX);
	bind(UNIX, (struct sockaddr *)&(struct sockaddr_un){AF_UNIX, "socket"}, sizeof(struct sockaddr_un));
	listen(UNIX, 1);
	struct sockaddr_in client;
	getsockname(CLIENT, (struct sockaddr *)&client, &(socklen_t){sizeof client});
	dprintf(1, "ports %d %d %d\n", ntohs(server.sin_port), ntohs(udp.sin_port), ntohs(client.sin_port));
}

int main(void) {
	int empty[2], full[2];
	if (pipe(empty) || pipe(full)) return 99;
	if ((child = fork()) == 0) {
		pthread_setname_np(pthread_self(), "child");
		flock(open("lock", O_CREAT | O_RDWR, 0600), LOCK_EX);
		if (lockf(open("record", O_CREAT | O_RDWR, 0600), F_LOCK, 0) || write(empty[1], "", 1) != 1) return 99;
		rest();
	}
	if (read(empty[0], buffer, 1) != 1) return 99;
	dup2(empty[0], EMPTY);
	dup2(full[1], FULL);
	dup2(eventfd(0, 0), EVENT);
	dup2(epoll_create1(0), EPOLL);
	dup2(open("lock", O_RDWR), FLOCK);
	dup2(open("record", O_RDWR), RECORD);
	mkfifo("fifo", 0600);
	open_sockets();
	int watched[] = {EMPTY, EVENT, TCP, CLIENT};
	for (int i = 0; i < 4; i++) epoll_ctl(EPOLL, EPOLL_CTL_ADD, watched[i], &(struct epoll_event){EPOLLIN});
	sem_init(&tickets, 0, 0);
	pthread_barrier_init(&finish_line, NULL, 2);
	sleeper = start("sleep", in_sleep);
	struct role roles[] = {{"read", in_read}, {"write", in_write}, {"accept", in_accept}, {"recv", in_recv},
		{"unix", in_unix}, {"udp", in_udp}, {"epoll", in_epoll}, {"poll", in_poll}, {"select", in_select},
		{"flock", in_flock}, {"record", in_record}, {"fifo", in_fifo}, {"waitpid", in_waitpid}, {"wait", in_wait},
		{"join", in_join}, {"semaphore", in_semaphore}, {"barrier", in_barrier}, {"condition", in_condition},
		{"futex", in_futex}, {"pause", rest}};
	for (size_t i = 0; i < sizeof roles / sizeof *roles; i++) start(roles[i].name, roles[i].play);
	ready();
	rest();
}
