// Each call overwrites its argument to make the next, so only the chain of callers tells it.
volatile int depth, *nowhere;

__attribute__((noipa)) void relay(int passed) {
    if (++depth == 12) *nowhere = 0;
    relay(passed + 1);
    depth--;
}

int main(void) {
    relay(1);
    return depth;
}
