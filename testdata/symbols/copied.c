// Replaces its own code with a copy, as programs do for huge pages, and blocks. With an argument,
// the copy is in a memfd: like huge pages, that shows as a deleted file. As a library, it is called by its host.
#define _GNU_SOURCE
#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

__attribute__((noipa)) static int parked(void) {
    char byte;
    return write(1, "ready\n", 6) != 6 || read(0, &byte, 1) < 0;
}

static int replace(struct dl_phdr_info *module, size_t unused, void *in_file) {
    size_t page = getpagesize();
    for (const ElfW(Phdr) *p = module->dlpi_phdr; p < module->dlpi_phdr + module->dlpi_phnum; p++) {
        size_t start = module->dlpi_addr + p->p_vaddr, end = start + p->p_memsz;
        if (p->p_type != PT_LOAD || (size_t)parked < start || (size_t)parked >= end) continue;
        start &= -page;
        size_t size = (end - start + page - 1) & -page;
        int fd = in_file ? memfd_create("code", 0) : -1;
        if (in_file && ftruncate(fd, size)) abort();
        void *copy = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | (in_file ? 0 : MAP_ANONYMOUS), fd, 0);
        mprotect(memcpy(copy, (void *)start, size), size, PROT_READ | PROT_EXEC);
        if (mremap(copy, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, start) == MAP_FAILED) abort();
        return 1;
    }
    return 0;
}

int main(int argc, char **argv) {
    dl_iterate_phdr(replace, argv[1]);
    return parked() + 1;
}
