// Succeeds if the C library keeps a thread's TID at the given offset from its pthread_t.
#include <pthread.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

int main(int argc, char **argv) {
	return argc != 2 || *(int *)((char *)pthread_self() + atoi(argv[1])) != syscall(SYS_gettid);
}
