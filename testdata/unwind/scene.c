// Blocks under an awkward stack, chosen by the argument.
#define _GNU_SOURCE
#include <alloca.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

#define APART __attribute__((noipa))

static volatile long sink;

APART void block(void) {
    char byte;
    if (write(1, "ready\n", 6) == 6) sink = read(0, &byte, 1);
    sink++;
}

// Each of these does something after its call, so that it stays on the stack.
APART void inner(void) { block(), sink++; }
APART void outer(void) { inner(), sink++; }
APART void *worker(void *unused) { return outer(), unused; }
APART void on_fault(int signal) { block(), _exit(0); }
APART void second_handler(int signal) { block(), sink++; }
APART void first_handler(int signal) { raise(SIGUSR2), sink++; }
APART void call_wild(void (*function)(void)) { function(), sink++; }
APART void ask_time(struct timespec *into) { clock_gettime(CLOCK_MONOTONIC_COARSE, into), sink++; }

APART void interrupted(void) {
    static char other_stack[1 << 16];
    sigaltstack(&(stack_t){.ss_sp = other_stack, .ss_size = sizeof other_stack}, NULL);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = first_handler, .sa_flags = SA_ONSTACK | SA_SIGINFO}, NULL); // on i386, another kind of frame
    signal(SIGUSR2, second_handler);
    raise(SIGUSR1), sink++;
}

APART __attribute__((noreturn)) void never_returns(void) {
    for (;;) block();
}

// Its return address is the first byte after it.
APART void ends_in_call(void) { sink++, never_returns(); }

APART void with_alloca(long size) {
    sink = (long)alloca(size);
    inner(), sink++;
}

APART void recurse(long depth) { depth ? recurse(depth - 1) : block(), sink++; }

// These two need frame pointers: word 0 of a frame is the caller's, word 1 the return address.
APART void smash(void) {
    ((void *volatile *)__builtin_frame_address(0))[1] = (void *)0x4141414141414141;
    block(), sink++;
}

APART void loop(void) {
    void *volatile *frame = __builtin_frame_address(0);
    frame[0] = (void *)frame;
    block(), sink++;
}

APART void damage(void (*how)(void)) { how(), sink++; }

#ifdef __GLIBC__
APART void coroutine(void) {
    static ucontext_t own, other;
    static char stack[1 << 16];
    getcontext(&other);
    other.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
    makecontext(&other, outer, 0);
    swapcontext(&own, &other), sink++;
}
#endif

#ifdef __x86_64__
// A coroutine as small libraries make them: a fresh stack with a zero for a return address.
APART void bare_coroutine(void) {
    static _Alignas(16) char stack[1 << 16];
    __asm__ volatile("mov %0, %%rsp; push $0; jmp outer" : : "r"(stack + sizeof stack));
}

APART void *past_call(void) { return __builtin_return_address(0); }

// Returns to a wild address, which leaves a stale return address on top of the stack.
APART void return_wild(void) {
    __asm__ volatile("and $-16, %%rsp; push %0; push %0; push $0x1234560; ret" : : "r"(past_call()));
}

// push %rbp; mov %rsp, %rbp; call *%rdi; pop %rbp; ret
static const char framed[16] = "\x55\x48\x89\xe5\xff\xd7\x5d\xc3";
// push %rbp; push %rbx; push %rax; push $1; pop %rbp; call *%rdi; pop %rax; pop %rbx; pop %rbp; ret
static const char frameless[16] = "\x55\x53\x50\x6a\x01\x5d\xff\xd7\x58\x5b\x5d\xc3";

// push %rax; call *%rdi; pop %rax; ret
static const char inheriting[16] = "\x50\xff\xd7\x58\xc3";
// push %rax; call *%rdi; jmp *%rax
static const char endless[16] = "\x50\xff\xd7\xff\xe0";
// push %rbp; mov %rsp, %rbp; call *%rdi; jmp *%rax
static const char framed_endless[16] = "\x55\x48\x89\xe5\xff\xd7\xff\xe0";
// jmp endless; a function that is as framed; then endless
static const char after_framed[16] = "\xeb\x06\x55\x48\x89\xe5\x5d\xc3\x50\xff\xd7\xff\xe0";
// The same, but the other function ends in a call that does not return.
static const char after_framed_call[16] = "\xeb\x06\x55\x48\x89\xe5\xff\xd6\x50\xff\xd7\xff\xe0";

APART void generated(const char code[16]) {
    void *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    ((void (*)(void (*)(void)))memcpy(page, code, 16))(inner), sink++;
}
#endif

APART void run_thread(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, worker, NULL);
    pthread_join(thread, NULL), sink++;
}

int main(int argc, char **argv) {
    signal(SIGSEGV, on_fault);
#define SCENE(name, ...) if (!strcmp(argv[1], name)) __VA_ARGS__
    SCENE("plain", outer());
    SCENE("thread", run_thread());
    SCENE("signals", interrupted());
    SCENE("null", call_wild(NULL));
    SCENE("wild", call_wild((void (*)(void))0x1234560));
    SCENE("data", call_wild((void (*)(void))calloc(1, 64)));
    SCENE("vdso", ask_time((struct timespec *)8));
    SCENE("noreturn", ends_in_call());
    SCENE("alloca", with_alloca(argc * 100));
    SCENE("deep", recurse(atol(argv[2])));
    SCENE("smash", damage(smash));
    SCENE("loop", damage(loop));
#ifdef __GLIBC__
    SCENE("coroutine", coroutine());
#endif
#ifdef __x86_64__
    SCENE("bare", bare_coroutine());
    SCENE("return", return_wild());
    SCENE("generated", generated(framed));
    SCENE("inheriting", generated(inheriting));
    SCENE("endless", generated(endless));
    SCENE("after_framed", generated(after_framed));
    SCENE("after_framed_call", generated(after_framed_call));
    SCENE("framed_endless", generated(framed_endless));
    SCENE("frameless", generated(frameless));
#endif
    return 0;
}
