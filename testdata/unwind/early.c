// Blocks while the dynamic loader's entry point is still on the stack.
#include <unistd.h>

static void early(void) {
    char byte;
    _exit(write(1, "ready\n", 6) != 6 || read(0, &byte, 1) < 0);
}

__attribute__((section(".preinit_array"), used)) static void (*const hook)(void) = early;

int main(void) { return 0; }
