// Spins under a stream of real-time signals from a child. A line of input ends
// the stream, and is answered with the number of signals that were lost.
#include "../target.h"

static volatile struct { long started, sent, received, ended; } *counts;

static void receive(int signal) { counts->received++; }

static void send_until_asked(pid_t parent) {
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	fcntl(0, F_SETFL, O_NONBLOCK);
	// On a slow machine, a traced process may have time for nothing but the signals.
	while (!counts->started)
		usleep(20);
	for (char c; read(0, &c, 1) < 0; usleep(20))
		if (counts->sent - counts->received < 1000 && sigqueue(parent, SIGRTMIN, (union sigval){0}) == 0)
			counts->sent++;
	counts->ended = 1;
	_exit(0);
}

int main(void) {
	counts = mmap(NULL, sizeof *counts, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	signal(SIGRTMIN, receive);
	pid_t self = getpid();
	if (fork() == 0)
		send_until_asked(self);
	say("ready %d", self);
	counts->started = 1;
	while (!counts->ended)
		;
	wait(NULL); // pending signals are delivered before a system call returns
	say("lost %ld of %ld", counts->sent - counts->received, counts->sent);
}
