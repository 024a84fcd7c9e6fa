// Blocks in a fiber of Boost.Context.
#include <stddef.h>
#include <unistd.h>

typedef struct { void *from, *data; } transfer;
void *make_fcontext(void *stack_end, size_t size, void (*function)(transfer));
transfer jump_fcontext(void *context, void *data);

static void fiber(transfer unused) {
    char byte;
    _exit(write(1, "ready\n", 6) != 6 || read(0, &byte, 1) < 0);
}

int main(void) {
    static char stack[1 << 16];
    jump_fcontext(make_fcontext(stack + sizeof stack, sizeof stack, fiber), NULL);
}
