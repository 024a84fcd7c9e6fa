// Two threads that work until SIGUSR1: one chops and stirs, 3 to 1, and the other washes.
#define _GNU_SOURCE
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#define OWN_FRAME __attribute__((noipa))

static volatile sig_atomic_t done;
static void finish(int signal) { done = signal; }

OWN_FRAME void chop(int n) { for (volatile int i = 0; i < n; i++) {} }
OWN_FRAME void stir(int n) { for (volatile int i = 0; i < n; i++) {} }
OWN_FRAME void wash(int n) { for (volatile int i = 0; i < n; i++) {} }

OWN_FRAME void cook(void) {
  while (!done) {
    chop(3000000);
    stir(1000000);
  }
}

static void *sink(void *unused) {
  pthread_setname_np(pthread_self(), "sink");
  while (!done) wash(1000000);
  return unused;
}

int main(void) {
  pthread_t thread;
  signal(SIGUSR1, finish);
  pthread_create(&thread, NULL, sink, NULL);
  printf("ready %d\n", getpid());
  fflush(stdout);
  cook();
  puts("served");
  return 7;
}
