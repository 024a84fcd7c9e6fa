// Spins in each library in turn, unloading one before it loads the next: swap LIBRARY...
// It is its own library too, when NAME is defined.
#include <dlfcn.h>
#include <err.h>
#include <stdio.h>
#include <time.h>

#ifdef NAME
__attribute__((noinline)) static void NAME(void) {
  for (clock_t end = clock() + CLOCKS_PER_SEC / 8; clock() < end;)
    for (volatile int i = 0; i < 100000; i++) {
    }
}

int enter(void) {
  NAME();
  return 1;
}
#else
static volatile int turns;

__attribute__((noipa)) static void first_turn(int (*enter)(void)) { turns += enter(); }
__attribute__((noipa)) static void second_turn(int (*enter)(void)) { turns -= enter(); }

int main(int argc, char **argv) {
  for (int i = 1; i < argc; i++) {
    void *handle = dlopen(argv[i], RTLD_NOW);
    if (!handle)
      errx(1, "%s", dlerror());
    void *enter = dlsym(handle, "enter");
    printf("%p\n", enter);
    (i % 2 ? first_turn : second_turn)(enter);
    dlclose(handle);
  }
}
#endif
