// Programs whose true profile is known, but which a sampler that looks a moment too late gets wrong.
#include "../target.h"
#include <alloca.h>
#include <dlfcn.h>
#include <sys/wait.h>

// Two libraries take turns at one address. Each is only ever called from its own function.
#define VIA(name)                                                  \
	KEEP static void via_##name(const char *path) {                \
		void *library = dlopen(path, RTLD_NOW);                    \
		((void (*)(long))dlsym(library, "run"))(100000);           \
		dlclose(library);                                          \
	}
VIA(alpha)
VIA(beta)

// A thread works for a moment, wakes its partner and sleeps, so it often waits for a CPU inside read.
static int pipes[2][2];
KEEP static void work(void) { BURN(100000); }
static void *partner(void *which) {
	char c;
	for (long i = (long)which; read(pipes[i][0], &c, 1) == 1;) {
		(void)!write(pipes[!i][1], &c, 1);
		work();
	}
	return NULL;
}

// A handler spins over a wait whose stack takes a stop to read.
KEEP static void handler(int signal) { BURN(100000); }
KEEP static void await(int size) {
	*(volatile char *)alloca(size) = 0;
	pause();
}

static void *brief(void *unused) {
	BURN(20000);
	return NULL;
}

// A child lives for under a millisecond, and spends three times as long in one function as in the other.
KEEP static void spend(long microseconds) {
	for (long end = nanos(CLOCK_THREAD_CPUTIME_ID) + microseconds * 1000; nanos(CLOCK_THREAD_CPUTIME_ID) < end;)
		BURN(5000);
}
KEEP static void light(void) { spend(150); __asm__(""); }
KEEP static void heavy(void) { spend(450); __asm__(""); }
static void children(long count) {
	for (long i = 0; i < count; i++)
		if (fork())
			wait(NULL);
		else
			light(), heavy(), _exit(0);
}

int main(int argc, char **argv) {
	const char *mode = argv[1];
	long end = atol(argv[2]) * 1000000;
	if (!strcmp(mode, "woken")) {
		(void)!(pipe(pipes[0]) + pipe(pipes[1]) + write(pipes[0][1], "x", 1));
		start(partner, (void *)0);
		start(partner, (void *)1);
	} else if (!strcmp(mode, "handler")) {
		signal(SIGALRM, handler);
		ualarm(700, 700);
	} else if (!strcmp(mode, "children")) {
		children(atol(argv[2]));
		return 0;
	} else if (!strcmp(mode, "family")) {
		for (int i = 0; i < 300; i++)
			if (!fork())
				for (prctl(PR_SET_PDEATHSIG, SIGKILL);;)
					await(1);
		say("ready");
		return asked();
	}
	for (int i = 0; nanos(CLOCK_PROCESS_CPUTIME_ID) < end; i++) {
		if (!strcmp(mode, "libraries")) {
			via_alpha(argv[3]);
			via_beta(argv[4]);
		} else if (!strcmp(mode, "handler")) {
			await(16 + i % 64 * 16);
		} else if (!strcmp(mode, "signalled")) {
			signal(SIGUSR1, handler);
			for (int n = 0; n < 8; n++)
				raise(SIGUSR1);
			spend(3000);
			usleep(6000);
		} else if (!strcmp(mode, "brief")) {
			pthread_join(start(brief, NULL), NULL);
		} else {
			usleep(20000);
		}
	}
}
