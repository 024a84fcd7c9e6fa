// Waits for input inside a library: host LIBRARY [memfd | chroot DIR].
// NAME gives the host's own function another name, in a file of the same layout.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <err.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <unistd.h>

#ifndef NAME
#define NAME right_host
#endif

static volatile int calls;

__attribute__((noinline)) static void NAME(void (*enter)(void)) {
  enter(); // line: host
  calls++;
}

int main(int argc, char **argv) {
  char path[64], *library = argv[1];
  if (argc == 3 && !strcmp(argv[2], "memfd")) {
    int fd = memfd_create("library", 0);
    if (sendfile(fd, open(library, O_RDONLY), NULL, 1 << 30) < 0)
      err(1, "%s", library);
    snprintf(library = path, sizeof path, "/proc/self/fd/%d", fd);
  }
  void *handle = dlopen(library, RTLD_NOW);
  if (!handle)
    errx(1, "%s", dlerror());
  if (argc == 4 && chroot(argv[3]))
    err(1, "chroot");
  NAME(dlsym(handle, "enter"));
  return 0;
}
