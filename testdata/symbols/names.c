// Symbols that are easy to get wrong.
#include <stdio.h>
#include <string.h>

// A label of no size, then code that belongs to no symbol.
asm(".text\n.globl no_size\n.type no_size, %function\nno_size:\n.fill 64, 1, 0\n");

int __internal_open(int flags) { return puts("open") + flags; }
extern int public_open(int) __attribute__((weak, alias("__internal_open")));
extern int public_open64(int) __attribute__((weak, alias("__internal_open")));

// Inlined, it is still the function that programs call public_close. The other has no body, and so no alias.
static inline __attribute__((always_inline)) int __only_inlined(int fd) { return putchar(fd) + 1; }
static inline __attribute__((always_inline)) int __internal_close(int fd) { return __only_inlined(fd) * 3; }
extern int public_close(int) __attribute__((alias("__internal_close")));
int close_twice(int fd) { return __internal_close(__internal_close(fd)); }

int _version_two(const char *text) { return strlen(text) * 2; }
asm(".symver _version_two, versioned@@V2");

static int quick(void) { return 3; }
static void *choose(void) { return quick; }
__attribute__((visibility("hidden"))) int chosen(void) __attribute__((ifunc("choose")));
int call_chosen(void) { return chosen() + 1; }

int counter = 1;
__thread int per_thread = 2;
