// A program to probe. It plays each of its arguments and then, if it has none, each line of
// its input, which it answers with "done". It aborts if it sees anything amiss.
#define _GNU_SOURCE
#include <assert.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/hw_breakpoint.h>
#include <linux/perf_event.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "marks.h"

enum { THREADS = 4, CALLS = 100 };
static char *self;
static volatile int mark_delay, shared = 7;
SEMAPHORE(subject_typed);

// Each begins with another kind of instruction.
APART long site_add(long n) { return n + 1; }
APART long site_global(long n) { return shared + n; }
APART long site_jump(long n) { return site_add(n); }
APART long site_frame(long n) { return site_global(n) + n; }
APART long site_branch(long n) { return n & 1 ? n * 3 : n / 2; }
APART void site_empty(void) {}
APART int site_load(volatile int *p) { return *p; }

APART static int chosen(int n) { return n - 1; }
static void *choose(void) { return chosen; }
int pick(int) __attribute__((ifunc("choose")));

APART static void round_of_sites(long n) {
	assert(site_jump(n) == n + 1 && site_frame(n) == 2 * n + 7);
	assert(site_branch(n) == (n % 2 ? 3 * n : n / 2));
	site_empty();
}

APART static void calls(void) {
	for (long n = 0; n < CALLS; n++)
		round_of_sites(n);
}

APART static void markers(void) {
	static double ratio = 2.5;
	short small = -3;
	if (subject_typed_semaphore)
		STAP_PROBE5(subject, typed, small, 4000000000u, "text", shared, &ratio);
	MARK(bare);
	MARK(with_args, 11L, "eleven");
	NO_TAIL_CALL();
}

static void *racer(void *name) {
	prctl(PR_SET_NAME, name);
	calls();
	return NULL;
}

static void in_threads(void *(*body)(void *), int join) {
	static char *names[THREADS] = {"north", "east", "south", "west"};
	pthread_t threads[THREADS];
	for (int i = 0; i < THREADS; i++)
		assert(pthread_create(&threads[i], NULL, body, names[i]) == 0);
	for (int i = 0; i < THREADS && join; i++)
		pthread_join(threads[i], NULL);
}

static void race(void) { in_threads(racer, 1); }

static void on_alarm(int signal) { (void)signal; }

static void alarms(void) {
	signal(SIGALRM, on_alarm);
	setitimer(ITIMER_REAL, &(struct itimerval){{0, 2000}, {0, 2000}}, NULL);
}

static void await(pid_t child) {
	int status;
	assert(waitpid(child, &status, 0) == child && status == 0);
}

static void forks(void) {
	pid_t child = fork();
	if (child == 0) {
		calls();
		markers();
		_exit(0);
	}
	await(child);
}

static void vforks(void) {
	pid_t child = vfork();
	if (child == 0) {
		calls();
		_exit(0);
	}
	await(child);
}

static void spawns(void) {
	pid_t child;
	assert(posix_spawn(&child, self, NULL, NULL, (char *[]){self, "calls", NULL}, environ) == 0);
	await(child);
}

static void *execer(void *unused) {
	calls();
	execl(self, self, "calls", "traps", NULL);
	return unused;
}

static void thread_execs(void) {
	pthread_t thread;
	pthread_create(&thread, NULL, execer, NULL);
	pause();
}

// These keep threads busy until the program ends.
static void *spinner(void *unused) {
	for (long n = 0;; n++) {
		round_of_sites(n & 0xffff);
		markers();
		if (n % 16 == 0)
			usleep(100);
	}
	return unused;
}

static void *breeder(void *unused) {
	for (;; usleep(1000)) {
		pthread_t thread;
		pthread_create(&thread, NULL, (void *(*)(void *))site_add, NULL);
		pid_t child = fork();
		if (child == 0) {
			round_of_sites(1);
			markers();
			_exit(0);
		}
		await(child);
		pthread_join(thread, NULL);
	}
	return unused;
}

static void spin(void) {
	pthread_t thread;
	mark_delay = 2000;
	in_threads(spinner, 0);
	pthread_create(&thread, NULL, breeder, NULL);
}

static void *sleeper(void *unused) {
	struct epoll_event event;
	int result = epoll_wait(epoll_create1(0), &event, 1, -1);
	printf("epoll_wait returned %d: %m\n", result);
	return unused;
}

static void epoll(void) {
	pthread_t thread;
	pthread_create(&thread, NULL, sleeper, NULL);
}

// naps answers "napping", and is done once its wait has timed out.
static void naps(void) {
	struct epoll_event event;
	int nothing = epoll_create1(0);
	puts("napping");
	assert(epoll_wait(nothing, &event, 1, 700) == 0);
}

// listens answers "listening", and waits for more input.
static void listens(void) {
	struct epoll_event event = {.events = EPOLLIN};
	int input = epoll_create1(0);
	epoll_ctl(input, EPOLL_CTL_ADD, 0, &event);
	puts("listening");
	printf("epoll_wait returned %d\n", epoll_wait(input, &event, 1, -1));
}

static void *idler(void *unused) {
	for (;;)
		pause();
}

static void company(void) {
	pthread_t thread;
	pthread_create(&thread, NULL, idler, NULL);
}

// restless executes itself from a thread, over and over, with many others to be ended each time.
static void *restarter(void *unused) {
	usleep(3000);
	execl(self, self, "restless", NULL);
	return unused;
}

static void restless(void) {
	pthread_t thread;
	for (int i = 0; i < 50; i++)
		company();
	pthread_create(&thread, NULL, restarter, NULL);
	site_empty();
	idler(NULL);
}

static void plugin(void) {
	for (int round = 0; round < 3; round++) {
		void *library = dlopen(getenv("PLUGIN"), round % 2 ? RTLD_NOW : RTLD_LAZY);
		int (*work)(int) = dlsym(library, "plugin_work");
		for (int n = 0; n < 10; n++)
			assert(work(n) == 2 * n + 2);
		dlclose(library);
	}
}

static void *churner(void *unused) {
	for (;; usleep(1000)) {
		plugin();
		spawns();
		struct sigaction action;
		if (sigaction(SIGTRAP, NULL, &action) == 0 && action.sa_handler != SIG_DFL)
			raise(SIGTRAP);
		sigset_t blocked;
		assert(sigprocmask(SIG_BLOCK, NULL, &blocked) == 0 && !sigismember(&blocked, SIGTRAP));
	}
	return unused;
}

static void churn(void) {
	pthread_t thread;
	pthread_create(&thread, NULL, churner, NULL);
}

// lingers leaves a thread in uninterruptible sleep, until its child gets SIGUSR1.
static void on_release(int signal) {
	calls();
	_exit(0);
}

static void *vforker(void *unused) {
	pid_t child = vfork();
	if (child == 0) {
		signal(SIGUSR1, on_release);
		dprintf(1, "child %d\n", getpid());
		idler(NULL);
	}
	await(child);
	calls();
	puts("woken");
	return unused;
}

static void lingers(void) {
	pthread_t thread;
	pthread_create(&thread, NULL, vforker, NULL);
}

// beheads ends the main thread, and goes on in another.
static void *serve(void *);

static void beheads(void) {
	pthread_t thread;
	puts("done");
	pthread_create(&thread, NULL, serve, NULL);
	pthread_exit(NULL);
}

static void picks(void) {
	for (int n = 0; n < CALLS; n++)
		assert(pick(n) == n - 1);
}

APART static void allocate(size_t size) {
	void *volatile block = malloc(size);
	free(block);
	NO_TAIL_CALL();
}

APART static void big(void) { allocate(50000); NO_TAIL_CALL(); }
APART static void little(void) { allocate(30); allocate(12); NO_TAIL_CALL(); }
static void allocations(void) { big(), little(); }

APART void arguments(int a, const char *b, long *c, long d, long e, long f, long g, long h, long ninth) {}

static void args(void) {
	arguments(-5, "two\033[0m", (long[]){1, 22}, 4, 5, 6, 7, 8, 99);
	assert(open("/no/such/file", O_RDONLY) < 0);
}

// A fault at a probed instruction reaches the program's handler, which mends it.
static char *page;

static void on_fault(int signal, siginfo_t *info, void *context) {
	assert(info->si_addr == page && mprotect(page, 4096, PROT_READ) == 0);
}

static void fault(void) {
	sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO}, NULL);
	page = mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	assert(site_load((int *)page) == 0);
}

// mix has branches of every sort, for a test that probes each of its instructions.
APART unsigned mix(unsigned x, long (*through)(long)) {
	static volatile double scale = 1.5;
	for (int i = 0; i < 14; i++) {
		switch (i % 7) {
		case 0: x += through(x & 255); break;
		case 1: x ^= site_global(i); break;
		case 2: x = x * 31 + shared; break;
		case 3: x += (x & 1023) * scale; break;
		case 4: x = x & 4 ? x >> 3 : ~x; break;
		case 5: x -= strlen(self + i % 2); break;
		default: x <<= 1;
		}
	}
	return x;
}

// The SIGCHLD of each comes while its parent is at a probe, and so wakes some other thread.
static void litters(void) {
	for (int n = 0; n < CALLS; n++) {
		pid_t child = fork();
		if (child == 0)
			_exit(0);
		while (waitpid(child, NULL, WNOHANG) == 0)
			site_empty();
	}
}

// crowds has CALLS children alive at once.
static void crowds(void) {
	int gate[2];
	assert(pipe(gate) == 0);
	pid_t children[CALLS];
	for (int n = 0; n < CALLS; n++) {
		if ((children[n] = fork()) == 0) {
			close(gate[1]);
			site_empty();
			read(gate[0], &n, 1);
			site_empty();
			_exit(0);
		}
	}
	close(gate[1]);
	for (int n = 0; n < CALLS; n++)
		await(children[n]);
}

// Each thread of a throng forks once its gate opens, and its child meets a probe once all have.
enum { THRONG = 40 };
static pthread_t throngers[THRONG];
static pthread_barrier_t throng_gate;
static int throng_pipe[2];

static void *thronger(void *unused) {
	pthread_barrier_wait(&throng_gate);
	pid_t child = syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0); // fork takes a lock
	if (child == 0) {
		read(throng_pipe[0], &child, 1);
		site_empty();
		_exit(0);
	}
	pthread_barrier_wait(&throng_gate);
	await(child);
	return unused;
}

static void throng(void) {
	assert(pipe(throng_pipe) == 0);
	pthread_barrier_init(&throng_gate, NULL, THRONG + 1);
	for (int n = 0; n < THRONG; n++)
		pthread_create(&throngers[n], NULL, thronger, NULL);
}

static void throng_forks(void) {
	pthread_barrier_wait(&throng_gate);
	pthread_barrier_wait(&throng_gate);
	write(throng_pipe[1], (char[THRONG]){0}, THRONG);
	for (int n = 0; n < THRONG; n++)
		pthread_join(throngers[n], NULL);
}

// hogs takes every debug register of its thread, as a profiler may, and says how many.
static void hogs(void) {
	static long watched;
	struct perf_event_attr attr = {
		.type = PERF_TYPE_BREAKPOINT, .size = sizeof attr, .exclude_kernel = 1, .exclude_hv = 1,
		.bp_type = HW_BREAKPOINT_X, .bp_addr = (unsigned long)&watched, .bp_len = sizeof(long),
	};
	int taken = 0;
	while (syscall(SYS_perf_event_open, &attr, 0, -1, -1, 0) >= 0)
		taken++;
	printf("%d\n", taken);
}

static void swells(void) {
	static char *volatile bulk;
	struct rlimit limit;
	getrlimit(RLIMIT_CORE, &limit);
	setrlimit(RLIMIT_CORE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
	bulk = memset(malloc(64 << 20), 1, 64 << 20);
}

// aborts dies in a short wait that has been repaired: an ignored signal comes first, and the fatal one next.
static void aborts(void) {
	struct epoll_event event;
	sigset_t both, none;
	sigemptyset(&none), sigemptyset(&both), sigaddset(&both, SIGURG), sigaddset(&both, SIGXCPU);
	sigprocmask(SIG_BLOCK, &both, NULL);
	raise(SIGURG), raise(SIGXCPU);
	puts("aborting");
	epoll_pwait(epoll_create1(0), &event, 1, 5, &none);
}

#ifdef __x86_64__
// Its third byte is no instruction, so nothing says whether any later byte begins one.
__asm__(".text\n.type undecodable, @function\nundecodable: .byte 0xeb, 1, 0x06\nmov $0x90, %eax\nret\n.size undecodable, . - undecodable");
int undecodable(void);
static void obscure(void) { assert(undecodable() == 0x90); }
#else
static void obscure(void) {}
#endif

// The handler of a signal that interrupts a read supplies the byte, and the read is made again.
static int supply[2];
static void on_hunger(int signal) { write(supply[1], "", 1); }

static void hungers(void) {
	char byte;
	assert(pipe(supply) == 0);
	sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_hunger, .sa_flags = SA_RESTART}, NULL);
	puts("hungry");
	assert(read(supply[0], &byte, 1) == 1);
}

// dives meets probes on a part of the main stack that was not there when they were armed.
static void dives(void) {
	char *volatile room = memset(alloca(1 << 20), 0, 1 << 20);
	calls();
	markers();
	arguments(0, strcpy(room, "deep"), NULL, 0, 0, 0, 0, 0, 0);
}

// sleepy waits for a word between testing a marker and calling it.
APART static int doze(void) {
	puts("dozing");
	return scanf("%*s");
}

APART static void sleepy(void) {
	static void (*volatile __mark_sleepy_)(int);
	if (__mark_sleepy_) {
		int woken = doze();
		__mark_sleepy_(woken);
	}
	NO_TAIL_CALL();
}

static void secretive(void) { prctl(PR_SET_DUMPABLE, 0); }
static void mixes(void) { printf("mix %u\n", mix(12345, site_add)); }
static void state(void) { printf("semaphore %d\n", subject_typed_semaphore); }

#include "sigtrap.h"
#include "filters.h"

#define PLAY(name) {#name, name}
static const struct {
	const char *name;
	void (*play)(void);
} plays[] = {
	PLAY(calls), PLAY(markers), PLAY(race), PLAY(alarms), PLAY(forks), PLAY(vforks), PLAY(spawns), PLAY(thread_execs),
	PLAY(spin), PLAY(epoll), PLAY(company), PLAY(churn), PLAY(lingers), PLAY(beheads), PLAY(secretive), PLAY(restless), PLAY(naps), PLAY(plugin), PLAY(picks), PLAY(allocations), PLAY(args), PLAY(fault), PLAY(mixes), PLAY(state),
	PLAY(litters), PLAY(crowds), PLAY(hogs), PLAY(hungers), PLAY(obscure), PLAY(swells), PLAY(aborts), PLAY(dives), PLAY(listens), PLAY(sleepy),
	PLAY(throng), PLAY(throng_forks),
	PLAY(handle), PLAY(ignore), PLAY(block), PLAY(block_all), PLAY(unblock), PLAY(raises), PLAY(own_trap), PLAY(contend),
	PLAY(keep_ignoring), PLAY(enter_handler), PLAY(traps),
	PLAY(confine), PLAY(sandbox), PLAY(bare_sandbox), PLAY(lenient), PLAY(private),
};

static void play(const char *name) {
	size_t i = 0;
	while (strcmp(plays[i].name, name) != 0)
		assert(++i < sizeof plays / sizeof *plays);
	plays[i].play();
}

static void *serve(void *unused) {
	for (char name[32]; scanf("%31s", name) == 1; puts("done"))
		play(name);
	exit(0);
}

int main(int argc, char **argv) {
	self = argv[0];
	setvbuf(stdout, NULL, _IOLBF, 0);
	prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);
	for (int i = 1; i < argc; i++)
		play(argv[i]);
	if (argc > 1)
		return 0;
	printf("ready %d\n", getpid());
	serve(NULL);
}
