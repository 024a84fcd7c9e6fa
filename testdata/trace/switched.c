// A signal's handler switches away from a context that is at the second instruction of loads, as a
// scheduler of green threads does. That context goes on after a line of input.
#include <assert.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <ucontext.h>

#ifdef __x86_64__
__asm__(".text\n.p2align 4\n.type loads, @function\nloads: .cfi_startproc\nmov %rdi, %rax\nmov (%rax), %eax\nret\n.cfi_endproc\n.size loads, . - loads\n.p2align 4");
int loads(int *);
#else
__attribute__((noipa)) int loads(int *p) { return *p; }
#endif

static ucontext_t scheduler, task;
static int *page;

static void on_signal(int signal) { swapcontext(&task, &scheduler); }

static void work(void) { assert(loads(page) == 0 && loads(page) == 0); }

int main(void) {
	enum { STACK = 1 << 16 };
	setvbuf(stdout, NULL, _IOLBF, 0);
	signal(SIGALRM, on_signal);
	signal(SIGSEGV, on_signal); // which can be had at a known instruction
	page = mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	getcontext(&task);
	task.uc_stack = (stack_t){.ss_sp = malloc(STACK), .ss_size = STACK}, task.uc_link = &scheduler;
	makecontext(&task, work, 0);
	swapcontext(&scheduler, &task);
	puts("ready");
	getchar();
	mprotect(page, 4096, PROT_READ);
	swapcontext(&scheduler, &task);
	puts("done");
	getchar();
}
