// Every kind of crash, beside three idle threads.
#include "scene.h"
#include <assert.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/syscall.h>
#include <sys/resource.h>
#include <sys/wait.h>

struct account { long id, balance; };
const char motto[] = "never changes";
static volatile int zero;
static int arrived;

KEEP static void poke(void *at) { *(volatile char *)at = 1; }
KEEP static void *page(int protection) { return mmap(NULL, 4096, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0); }

KEEP static void call(void (*function)(void)) {
	function();
	zero = 0;
}

static void null(void) { poke(&((struct account *)(long)zero)->balance); }
static void null_call(void) { call(NULL); }
static void read_only(void) { poke((void *)motto); }
static void protected(void) { poke(page(PROT_NONE)); }
static void not_code(void) { call(page(PROT_READ | PROT_WRITE)); }
static void wild(void) { poke((void *)0x12345000); }
static void wild_call(void) { call((void (*)(void))0x12345000); }
static void trap(void) { __builtin_trap(); }
static void breakpoint(void) {
#ifdef __x86_64__
	__asm__ volatile("int3");
#endif
}
static void divide(void) { zero = getpid() / zero; }
static void failed_assert(void) { assert(zero == 42); }
static void raised(void) { raise(SIGSEGV); }

static void past_file(void) { poke(mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_SHARED, memfd_create("empty", 0), 0)); }

static void double_free(void) {
	void *volatile block = malloc(16);
	free(block);
	free(block);
}

static int pong(int depth);
KEEP static int ping(int depth) { return pong(depth + 1) + zero; }
KEEP static int pong(int depth) { return ping(depth + 1) + zero; }
KEEP static void overflow(void) { zero = ping(0); }

// One frame leaps over the guard.
KEEP static void huge_frame(void) {
	char table[64 << 20];
	poke(table);
}

static void thread_overflow(void) { pthread_join(start("victim", overflow), NULL); }
static void thread_null(void) { pthread_join(start("victim", null), NULL); }

static void child_null(void) {
	if (fork() == 0) {
		pthread_setname_np(pthread_self(), "victim");
		null();
	}
	int status;
	wait(&status);
	printf("child died of %d\n", WTERMSIG(status));
}

static sigjmp_buf recovery;
static void recover(int number) { siglongjmp(recovery, number); }

static void handled(void) {
	signal(SIGSEGV, recover);
	if (!sigsetjmp(recovery, 1)) null();
	puts("recovered");
}

static void raise_again(int number) {
	signal(number, SIG_DFL);
	raise(number);
}

static void give_up(int number, siginfo_t *info, void *context) { abort(); }

// aborted is what Rust does when a stack overflows.
static void aborted(void) {
	static char room[1 << 16];
	sigaltstack(&(stack_t){.ss_sp = room, .ss_size = sizeof room}, NULL);
	sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = give_up, .sa_flags = SA_SIGINFO | SA_ONSTACK}, NULL);
	overflow();
}

// In alarmed the handler has nothing to do with the fault, which is long over.
static void alarmed(void) {
	handled();
	sigaction(SIGALRM, &(struct sigaction){.sa_sigaction = give_up, .sa_flags = SA_SIGINFO}, NULL);
	// An alarm for the whole process could go to its idle thread.
	int timer;
	// The C libraries name the fields of a sigevent differently.
	struct { long value; int signal, notify, thread, rest[12]; } event = {0, SIGALRM, SIGEV_THREAD_ID, syscall(SYS_gettid)};
	syscall(SYS_timer_create, CLOCK_MONOTONIC, &event, &timer);
	syscall(SYS_timer_settime, timer, 0, &(struct itimerspec){.it_value.tv_nsec = 1000000}, NULL);
	while (!zero) {}
}

// reraised is what crash handlers do: they log, and then die of the same signal.
static void reraised(void) {
	sigaction(SIGSEGV, &(struct sigaction){.sa_handler = raise_again, .sa_flags = SA_NODEFER}, NULL);
	null();
}

// With no stack of its own, the handler has nowhere to run.
static void handler_overflow(void) {
	signal(SIGSEGV, raise_again);
	overflow();
}

static void idle(void) {
	meet(&arrived, 0);
	rest();
}

int main(int argc, char **argv) {
	for (int i = 0; i < 3; i++) start("idle", idle);
	meet(&arrived, 4);
	return play((struct role[]){{"null", null}, {"null-call", null_call}, {"read-only", read_only},
		{"protected", protected}, {"not-code", not_code}, {"wild", wild}, {"trap", trap}, {"divide", divide},
		{"breakpoint", breakpoint},
		{"assert", failed_assert}, {"abort", abort}, {"raised", raised}, {"past-file", past_file},
		{"double-free", double_free}, {"overflow", overflow}, {"huge-frame", huge_frame},
		{"thread-overflow", thread_overflow}, {"thread-null", thread_null}, {"child-null", child_null},
		{"wild-call", wild_call}, {"aborted", aborted}, {"alarmed", alarmed},
		{"handled", handled}, {"reraised", reraised}, {"handler-overflow", handler_overflow}, {0}}, argv[1]);
}
