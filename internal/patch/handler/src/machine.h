// What differs between the machines.

#ifdef __x86_64__

enum { SP = 7, RESULT = 0, GOROUTINE = 14, PUSHED = 8 };
enum { GETTID = 186, FUTEX = 202, CLOCK_GETTIME = 228, PROCESS_VM_READV = 310 };

static inline long system_call(long number, u64 a, u64 b, u64 c, u64 d, u64 e) {
	register u64 r10 __asm__("r10") = d, r8 __asm__("r8") = e, r9 __asm__("r9") = 0;
	__asm__ volatile("syscall" : "+a"(number) : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9) : "rcx", "r11", "memory");
	return number;
}

static inline u64 thread_pointer(void) {
	u64 tp;
	__asm__ volatile("rdfsbase %0" : "=r"(tp));
	return tp;
}

// return_address is for a function's entry, given the stack pointer there.
static inline u64 return_address(struct frame *f, u64 sp) { return *(u64 *)sp; }

static inline void copy(void *to, u64 from, u64 size) {
	__asm__ volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(size) : : "memory");
}

#elif defined __i386__

enum { SP = 4, RESULT = 0, GOROUTINE = 0, PUSHED = 4 }; // in Go, every hit waits
enum { GETTID = 224, FUTEX = 240, CLOCK_GETTIME = 265, PROCESS_VM_READV = 347 };

static inline long system_call(long number, word a, word b, word c, word d, word e) {
	__asm__ volatile("push %%ebp; xor %%ebp, %%ebp; int $0x80; pop %%ebp" : "+a"(number) : "b"(a), "c"(b), "d"(c), "S"(d), "D"(e) : "memory", "cc");
	return number;
}

static inline u64 thread_pointer(void) { return 0; } // reading it would fault until the C library has set it

static inline u64 return_address(struct frame *f, u64 sp) { return *AT(word, sp); }

static inline void copy(void *to, word from, word size) {
	__asm__ volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(size) : : "memory");
}

#else

enum { SP = 31, RESULT = 0, GOROUTINE = 28, PUSHED = 0 };
enum { GETTID = 178, FUTEX = 98, CLOCK_GETTIME = 113, PROCESS_VM_READV = 270 };

static inline long system_call(long number, u64 a, u64 b, u64 c, u64 d, u64 e) {
	register u64 x8 __asm__("x8") = number, x0 __asm__("x0") = a, x1 __asm__("x1") = b, x2 __asm__("x2") = c;
	register u64 x3 __asm__("x3") = d, x4 __asm__("x4") = e, x5 __asm__("x5") = 0;
	__asm__ volatile("svc 0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5) : "memory");
	return x0;
}

static inline u64 thread_pointer(void) { return (u64)__builtin_thread_pointer(); }

// The top bits may be a signature.
static inline u64 return_address(struct frame *f, u64 sp) { return f->regs[30] << 16 >> 16; }

static inline void copy(void *to, u64 from, u64 size) {
	u64 at = 0;
	for (; at + 8 <= size; at += 8)
		__builtin_memcpy_inline(to + at, (void *)from + at, 8);
	for (; at < size; at++)
		((u8 *)to)[at] = ((u8 *)from)[at];
}

#endif

// value_of gives a register or, on i386, an argument of the function that is being entered.
static inline u64 value_of(struct frame *f, u8 reg) {
	return sizeof(word) == 4 && reg >= ON_STACK ? AT(word, f->regs[SP])[1 + reg - ON_STACK] : f->regs[reg];
}
