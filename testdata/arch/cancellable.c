// Blocks in a routine that is shaped as newer glibc's on arm64, and has one caller or, with TWICE, two.
#include "../target.h"
#include <sys/epoll.h>

__asm__(".text\n.type cancellable, @function\ncancellable:\n.cfi_startproc\n"
        "bti c\nldr w0, [x0]\ntbnz w0, #3, 1f\nmov x8, x1\n"
        ".irp pair, \"x0, x2\", \"x1, x3\", \"x2, x4\", \"x3, x5\", \"x4, x6\", \"x5, x7\"\nmov \\pair\n.endr\n"
        "svc #0\nret\n1: brk #0\n.cfi_endproc\n.size cancellable, . - cancellable");
long cancellable(int *state, long number, long, void *, long, long, long, long);

#define WAIT() (cancellable(&(int){0}, SYS_epoll_pwait, epoll_create1(0), &(struct epoll_event){0}, 1, -1, 0, 0) + 1)

#ifdef TWICE
KEEP long other(void) { return WAIT(); }
#endif
KEEP long caller(void) { return WAIT(); }

int main(void) {
	say("ready");
	return caller() != 0;
}
