// Processes that are hard to read; the argument chooses one. Most keep a thread in spin and one in rest.
#include "../target.h"

KEEP static void *spin(void *unused) { for (;;) BURN(1000); }
KEEP static void *rest(void *unused) { for (;;) pause(); }
KEEP static void *brief(void *unused) { BURN(2000); return NULL; }

static void *churn(void *unused) {
	for (;;)
		pthread_join(start(brief, NULL), NULL);
}

KEEP static void stuck_in_vfork(void) {
	if (vfork() == 0) {
		(void)!write(1, "ready\n", 6);
		rest(NULL);
	}
}

static char **arguments;

// Executes the program again from a thread that is not the leader, until the count runs out.
static void *execute(void *unused) {
	static char left[16];
	BURN(1000000);
	snprintf(left, sizeof left, "%d", atoi(arguments[2]) - 1);
	if (!atoi(left))
		exit(7);
	execl("/proc/self/exe", arguments[0], arguments[1], left, NULL);
	abort();
}

static void fork_storm(int forks) {
	for (int i = 0; i < forks; i++) {
		if (fork() == 0) {
			if (fork() >= 0)
				BURN(20000);
			_exit(3);
		}
		int status;
		if (wait(&status) < 0 || status != 3 << 8)
			exit(1);
	}
}

KEEP static void late_child(void) { spin(NULL); }

int main(int argc, char **argv) {
	const char *mode = argv[1];
	int count = argc > 2 ? atoi(argv[2]) : 0;
	arguments = argv;
	if (!strcmp(mode, "forks"))
		return fork_storm(count), 7;
	if (!strcmp(mode, "late")) {
		say("ready");
		if (asked() && fork() == 0)
			late_child();
		rest(NULL);
	}
	start(rest, NULL);
	if (!strcmp(mode, "many"))
		while (--count > 1)
			start(rest, NULL);
	else
		start(spin, NULL);
	if (!strcmp(mode, "vfork"))
		stuck_in_vfork();
	if (!strcmp(mode, "churn"))
		start(churn, NULL), start(churn, NULL);
	if (!strcmp(mode, "exec"))
		start(execute, NULL);
	say("ready");
	if (!strcmp(mode, "leaderless"))
		pthread_exit(NULL);
	if (!strcmp(mode, "exec"))
		rest(NULL);
	// glibc makes every thread do this, by a signal of its own.
	for (int i = 0; !strcmp(mode, "setresuid"); i++)
		if (i == count || setresuid(-1, getuid(), -1))
			return i == count ? 7 : 1;
	asked();
	return 7;
}
