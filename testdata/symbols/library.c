// The library of host.c. NAME gives its local function another name, in a file of the same layout.
#include <unistd.h>

#ifndef NAME
#define NAME right_local
#endif

static volatile long result;

#ifdef FAR // the linker is told to put this section in a code segment of its own
__attribute__((section(".far")))
#endif
__attribute__((noinline)) static void NAME(void) {
  char byte;
  result = write(1, "ready\n", 6);
  result = read(0, &byte, 1); // line: local
}

void enter(void) {
  NAME(); // line: enter
  result++;
}
