// Crashes under 3,000 calls.
int descend(int depth) { return depth < 3000 ? descend(depth + 1) + 1 : *(volatile int *)0; }

int main(void) { return descend(1); }
