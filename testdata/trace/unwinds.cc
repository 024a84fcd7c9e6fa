// A program whose calls end in every way, and that looks at its own stack. It plays each of its arguments.
#include <assert.h>
#include <execinfo.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <ucontext.h>
#include <unistd.h>

#include <atomic>
#include <initializer_list>

#define APART extern "C" __attribute__((noinline, noipa))
#define NO_TAIL_CALL() __asm__ volatile("" ::: "memory")

APART long lookup(const char *key, long pause) {
	if (pause)
		usleep(pause);
	return strlen(key);
}

APART void quick(void) {
	for (int n = 0; n < 99; n++)
		lookup("quick", 0);
}

APART void slow(void) {
	lookup("the slow one", 300000);
	NO_TAIL_CALL();
}

APART long fibonacci(long n) {
	long sum = n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2);
	NO_TAIL_CALL();
	return sum;
}

APART long last(long n) { return n * 2; }
static long (*volatile through)(long) = last;
APART long first(long n) { return through(n + 1); }

static jmp_buf back;

APART long risky(long n) {
	if (n == 1)
		throw n;
	if (n == 2)
		longjmp(back, 1);
	return n + 10;
}

APART long safe(long n) { return -1; }

// The jump and the handler come back to just after the call. Another function is called from the same place.
APART void attempt(long (*function)(long), long n) {
	try {
		if (!setjmp(back))
			function(n);
	} catch (long) {
	}
	NO_TAIL_CALL();
}

APART int depth(void) {
	void *frames[64];
	int count = backtrace(frames, 64);
	NO_TAIL_CALL();
	return count;
}

APART void blocks(int ready) {
	assert(write(ready, "", 1) == 1);
	for (;;)
		pause();
}

static void *cancelled(void *ready) {
	struct Cleanup {
		~Cleanup() { puts("cleaned up"); }
	} cleanup;
	blocks((long)ready);
	return NULL;
}

static void cancels(void) {
	int ready[2];
	char byte;
	pthread_t thread;
	assert(pipe(ready) == 0);
	pthread_create(&thread, NULL, cancelled, (void *)(long)ready[1]);
	assert(read(ready[0], &byte, 1) == 1);
	pthread_cancel(thread);
	pthread_join(thread, NULL);
}

// Its first instruction is long enough for a jump, so no thread is ever between two that have moved.
static volatile long shared;
APART long hot(long n) { return shared + n; }

// A timer's handler meets the probe too, and unwinds from wherever it has come.
static std::atomic<long> ticks, lost;
static void *outermost;

static void on_tick(int) {
	void *frames[64];
	hot(-1);
	lost += frames[backtrace(frames, 64) - 1] != outermost;
	ticks++;
}

APART void storm(void) {
	void *frames[64];
	long calls = 0;
	outermost = frames[backtrace(frames, 64) - 1];
	signal(SIGALRM, on_tick);
	for (long seen = -1; ticks < 300; calls++) {
		if (seen != ticks) { // one at a time, so that the loop gets to run however slow the tracer is
			seen = ticks;
			ualarm(50 + calls % 97, 0);
		}
		assert(hot(calls) == calls);
	}
	signal(SIGALRM, SIG_IGN);
	printf("%ld %ld %ld\n", calls, ticks.load(), lost.load());
}

// The instruction that faults is not the function's first.
#ifdef __x86_64__
__asm__(".text\n.p2align 4\n.type loads, @function\nloads: .cfi_startproc\nmov %rdi, %rax\nfaulting: mov (%rax), %eax\nret\n.cfi_endproc\n.size loads, . - loads\n.p2align 4");
#define PC(context) (context)->uc_mcontext.gregs[REG_RIP]
#else
__asm__(".text\n.type loads, @function\nloads: faulting: ldr w0, [x0]\nret\n.size loads, . - loads");
#define PC(context) (context)->uc_mcontext.pc
#endif
extern "C" int loads(void *), faulting(void);

static void on_fault(int, siginfo_t *info, void *context) {
	assert((void *)PC((ucontext_t *)context) == (void *)faulting);
	mprotect(info->si_addr, 4096, PROT_READ);
}

static void faults(void) {
	struct sigaction action = {};
	action.sa_sigaction = on_fault, action.sa_flags = SA_SIGINFO;
	sigaction(SIGSEGV, &action, NULL);
	for (int n = 0; n < 3; n++)
		assert(loads(mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)) == 0);
}

// interrupted waits in a handler that will return to the middle of loads.
static void on_pause(int, siginfo_t *info, void *) {
	puts("ready");
	getchar();
	mprotect(info->si_addr, 4096, PROT_READ);
}

static void interrupted(void) {
	struct sigaction action = {};
	action.sa_sigaction = on_pause, action.sa_flags = SA_SIGINFO;
	sigaction(SIGSEGV, &action, NULL);
	void *page = mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	assert(loads(page) == 0 && loads(page) == 0);
	puts("done");
	getchar();
}

int main(int argc, char **argv) {
	setvbuf(stdout, NULL, _IOLBF, 0);
	for (int i = 1; i < argc; i++) {
		auto is = [&](const char *name) { return strcmp(argv[i], name) == 0; };
		if (is("lookups"))
			quick(), slow();
		if (is("recursion"))
			assert(fibonacci(3) == 2);
		if (is("tail"))
			assert(first(20) == 42);
		if (is("escapes"))
			for (long n : {0, 1, 3, 2, 4})
				attempt(risky, n), attempt(safe, n);
		if (is("backtrace"))
			printf("%d frames\n", depth());
		if (is("cancels"))
			cancels();
		if (is("storm"))
			storm();
		if (is("faults"))
			faults();
		if (is("interrupted"))
			interrupted();
	}
}
