// A second static function called rest. twins.c has the first.
#include <unistd.h>

static __attribute__((noipa)) void rest(void) {
  for (;;) pause();
}

void *second(void *unused) {
  rest();
  return unused;
}
