// The plays of subject.c that have a use of their own for SIGTRAP.
#include <sys/syscall.h>

static volatile int trapped;

static void on_trap(int signal) {
	trapped++;
	site_empty(); // while the signal is blocked, as it is in its handler
}

// on_trap_slowly plays the lines of input up to "return".
static void play(const char *);

static void on_trap_slowly(int signal) {
	for (char name[32]; puts("done") && scanf("%31s", name) == 1 && strcmp(name, "return") != 0;)
		play(name);
}

static void enter_handler(void) {
	sigaction(SIGTRAP, &(struct sigaction){.sa_handler = on_trap_slowly}, NULL);
	raise(SIGTRAP);
}

static void handle(void) { sigaction(SIGTRAP, &(struct sigaction){.sa_handler = on_trap, .sa_flags = SA_RESTART}, NULL); }
static void ignore(void) { signal(SIGTRAP, SIG_IGN); }
static void raises(void) { raise(SIGTRAP); }

static void change_mask(int how) {
	sigset_t set;
	sigemptyset(&set);
	sigaddset(&set, SIGTRAP);
	sigprocmask(how, &set, NULL);
}

static void block(void) { change_mask(SIG_BLOCK); }
static void unblock(void) { change_mask(SIG_UNBLOCK); }

// As the C library does for a moment here and there, by no function that could be probed.
static void block_all(void) { syscall(SYS_rt_sigprocmask, SIG_BLOCK, &(unsigned long long){~0ull}, NULL, 8); }

static void own_trap(void) {
#if defined(__x86_64__) || defined(__i386__)
	__asm__ volatile("int3");
#else
	raise(SIGTRAP); // elsewhere a handler would return to the trap
#endif
}

static void *blocker(void *unused) {
	block();
	calls();
	return unused;
}

// Signals arrive while another thread's hits keep taking the handler away.
static void contend(void) {
	pthread_t thread;
	pthread_create(&thread, NULL, blocker, NULL);
	for (int i = 0; i < CALLS; i++)
		raise(SIGTRAP);
	pthread_join(thread, NULL);
}

// To ignore a signal discards it where it is pending, and that includes a breakpoint's.
static void keep_ignoring(void) {
	pthread_t thread;
	pthread_create(&thread, NULL, racer, "racer");
	do
		ignore();
	while (pthread_tryjoin_np(thread, NULL) != 0);
}

static void traps(void) {
	struct sigaction action;
	sigset_t blocked, pending;
	sigaction(SIGTRAP, NULL, &action);
	sigprocmask(SIG_BLOCK, NULL, &blocked);
	sigpending(&pending);
	printf("SIGTRAP: %s flags=%x blocked=%d pending=%d trapped=%d\n",
	       action.sa_handler == SIG_DFL ? "default" : action.sa_handler == SIG_IGN ? "ignored" : "handled",
	       action.sa_flags, sigismember(&blocked, SIGTRAP), sigismember(&pending, SIGTRAP), trapped);
}
