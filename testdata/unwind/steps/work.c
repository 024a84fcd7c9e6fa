// Runs through every shape of frame that a C compiler makes. The argument is the number of rounds.
#define _GNU_SOURCE
#include <alloca.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define APART __attribute__((noinline))

static volatile long sink;
static jmp_buf escape;
static sigjmp_buf escape_handler;

APART long leaf(long n) { return n * 3 + sink; }

APART void touch(volatile char *bytes, long size) { bytes[0] = bytes[size - 1] = (char)sink; }

APART long recurse(long n) { return n < 2 ? leaf(n) : recurse(n - 1) ^ (recurse(n - 2) + 1); }

APART long tail(long n) { return n & 1 ? leaf(n + 1) : recurse(n & 3); }

static long (*volatile pointer)(long) = tail;

APART long tail_by_pointer(long n) { return pointer(leaf(n)); }

// The early exit comes before the prologue.
APART long shrink_wrapped(long n) {
    if (n & 1) return n;
    long a = leaf(n), b = leaf(a), c = leaf(b), d = leaf(c), e = leaf(d);
    return a * b + c * d + e * leaf(e) + n;
}

APART long on_stack(long a, long b, long c, long d, long e, long f, long g, long h, long i, long j, long k) {
    return leaf(a + b + c + d + e + f) + g * h + i * j + k;
}

APART long variadic(int count, ...) {
    va_list list;
    va_start(list, count);
    long sum = 0;
    while (count--) sum += leaf(va_arg(list, int));
    va_end(list);
    return sum;
}

struct large { long words[12]; };

APART struct large by_value(struct large l, long n) {
    l.words[n & 7] = leaf(n);
    return l;
}

APART long jump_table(long n) {
    switch (n) {
    case 0: return leaf(n) + 1;
    case 1: return recurse(2) * 3;
    case 2: sink = 4; // fall through
    case 3: return tail(n);
    case 4: return on_stack(n, 1, 2, 3, 4, 5, 6, 7, 8, 9, sink) - 1;
    case 5: return variadic(2, 1, 2) + n;
    case 6: return 17;
    case 100: abort();
    }
    return 0;
}

APART long leaf_jump_table(long n) {
    switch (n) {
    case 0: sink += 3; break;
    case 1: sink ^= 5; break;
    case 2: sink *= 7; break;
    case 3: sink -= n; break;
    case 4: sink |= 8; break;
    case 5: sink >>= 1; break;
    }
    return sink &= 15;
}

APART long computed_goto(const char *program) {
    static const void *const operations[] = {&&stop, &&add, &&call};
    long value = 0;
    goto *operations[(int)*program++];
add:
    value += 2;
    goto *operations[(int)*program++];
call:
    value += leaf(value);
    goto *operations[(int)*program++];
stop:
    return value;
}

APART long with_alloca(long n) {
    if (n & 1) touch(alloca(n * 16), n * 16);
    for (long i = 1; i < 3; i++) {
        char array[n + i];
        touch(array, n + i);
    }
    return leaf(n) + 1;
}

APART long realigned(long n) {
    _Alignas(64) char line[64];
    touch(line, sizeof line);
    return line[0] + n;
}

APART long realigned_with_alloca(long a, long b, long c, long d, long e, long f, long g) {
    _Alignas(64) char line[64];
    touch(line, sizeof line);
    touch(alloca(a + 1), a + 1);
    return line[0] + b + c + d + e + f + g;
}

APART long large_frame(long n) {
    char pages[40000];
    touch(pages, sizeof pages);
    return pages[0] + n;
}

APART __attribute__((cold)) void seldom(long n) { sink += n & 1; }

APART long with_cold_part(long n) {
    long a = leaf(n);
    if (n == 3) {
        seldom(a);
        seldom(leaf(a));
    }
    return leaf(a) + a;
}

APART __attribute__((noreturn)) void leave(long n) {
    sink = leaf(n) & 1;
    longjmp(escape, 1);
}

// Its last instruction is a call.
APART void ends_in_call(long n) { leave(leaf(n)); }

APART long jumps_back(long n) {
    if (!setjmp(escape)) ends_in_call(n);
    return leaf(1);
}

static void inner_handler(int signal) { sink = recurse(signal & 3) & 1; }

static void outer_handler(int signal, siginfo_t *info, void *context) {
    raise(SIGUSR2);
    sink = leaf(signal) & 1;
}

static void fault_handler(int signal) { siglongjmp(escape_handler, signal); }

APART void signals(void) {
    static char other_stack[1 << 16];
    sigaltstack(&(stack_t){.ss_sp = other_stack, .ss_size = sizeof other_stack}, NULL);
    sigaction(SIGUSR1, &(struct sigaction){.sa_sigaction = outer_handler, .sa_flags = SA_SIGINFO | SA_ONSTACK}, NULL);
    sigaction(SIGUSR2, &(struct sigaction){.sa_handler = inner_handler}, NULL);
    sigaction(SIGSEGV, &(struct sigaction){.sa_handler = fault_handler}, NULL);
    raise(SIGUSR2);
    raise(SIGUSR1);
    static void (*volatile null)(void);
    if (!sigsetjmp(escape_handler, 1)) null();
    if (!sigsetjmp(escape_handler, 1)) touch((char *)null, 1);
}

static int compare(const void *a, const void *b) { return (int)(leaf(*(const int *)a) - leaf(*(const int *)b)); }

APART void library(long n) {
    int numbers[8];
    for (int i = 0; i < 8; i++) numbers[i] = (int)((i * 37 + n) % 11);
    qsort(numbers, 8, sizeof *numbers, compare);
    char *text = malloc(100 + n);
    snprintf(text, 100, "%d %s %.2f", numbers[3], "words", n / 7.0);
    sink = strtol(text, NULL, 10) + (long)strlen(text);
    puts(text);
    free(text);
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
}

#ifdef IN_THREAD
static int work(int argc, char **argv);
static void *start(void *argv) { return work(2, argv), NULL; }

int main(int argc, char **argv) {
    pthread_t thread;
    return pthread_create(&thread, NULL, start, argv) || pthread_join(thread, NULL);
}
#define main work
#endif

int main(int argc, char **argv) {
    for (int round = argc > 1 ? atoi(argv[1]) : 1; round > 0; round--) {
        for (long n = 0; n < 8; n++) {
            long sum = recurse(n & 3) + tail_by_pointer(n) + shrink_wrapped(n) + jump_table(n) + leaf_jump_table(n);
            sum += with_alloca(n) + realigned(n) + realigned_with_alloca(n, 1, 2, 3, 4, 5, 6) + with_cold_part(n);
            sink = (sum + by_value((struct large){{n}}, n).words[1]) & 7;
        }
        sink = (computed_goto("\1\2\2\1") + large_frame(round) + jumps_back(round)) & 7;
        signals();
        library(round);
    }
    return 0;
}
