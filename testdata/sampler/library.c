// Built once for each NAME, so that the copies differ in nothing else.
__attribute__((noipa)) void NAME(long rounds) {
	for (volatile long i = 0; i < rounds; i++) {
	}
}

void run(long rounds) {
	NAME(rounds);
	__asm__("");
}
