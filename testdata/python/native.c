// The native half of the Python test programs, which load it with ctypes.
#include <pthread.h>
#include <unistd.h>

// Keeps a call from becoming a jump.
#define STAY() __asm__ volatile("")

__attribute__((noinline)) void c_inner(void (*callback)(void)) { callback(); STAY(); }
void c_outer(void (*callback)(void)) { c_inner(callback); STAY(); }

static void *native_only(void *unused) { for (;;) pause(); return unused; }
static void *native_caller(void *callback) { c_outer(callback); STAY(); return 0; }

void start_native_only(void) { pthread_t t; pthread_create(&t, 0, native_only, 0); }
void start_native_caller(void *callback) { pthread_t t; pthread_create(&t, 0, native_caller, callback); }

static pthread_mutex_t ledger = PTHREAD_MUTEX_INITIALIZER;
static _Atomic int ledger_taken, gil_kept;

int is_ledger_taken(void) { return ledger_taken; }

// Called without the GIL: takes the mutex, then needs the GIL for the callback.
void lock_then_call(void (*callback)(void)) {
	pthread_mutex_lock(&ledger);
	ledger_taken = 1;
	while (!gil_kept) {}
	callback();
	STAY();
}

// Called with the GIL, which it keeps while it waits for the mutex.
void lock_with_gil(void) {
	gil_kept = 1;
	if (write(1, "ready\n", 6) == 6) pthread_mutex_lock(&ledger);
	STAY();
}
