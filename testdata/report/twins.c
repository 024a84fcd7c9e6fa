// Two threads, each in its own static function called rest.
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

void *second(void *);

static __attribute__((noipa)) void rest(void) {
  puts("ready");
  fflush(stdout);
  for (;;) pause();
}

int main(void) {
  pthread_t thread;
  pthread_create(&thread, NULL, second, NULL);
  rest();
}
