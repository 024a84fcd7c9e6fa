// The handler, which runs in the target at each hit. It has no data, no library and no lock.
//
// A hit has one effect that the reader sees, made by a single store, and notes it in its frame
// first. So when a signal comes, the tracer can tell whether the hit has happened, and take the
// thread out of the handler. Every other store may be made twice. It reads only memory that is
// sure to be mapped, and leaves whatever is in doubt to the reader, for which it then waits.
#include "layout.h"
#include "machine.h"

#define LOAD(field) __atomic_load_n(&(field), __ATOMIC_ACQUIRE)
#define STORE(field, value) __atomic_store_n(&(field), value, __ATOMIC_RELEASE)
#define ADD(field, value) __atomic_add_fetch(&(field), value, __ATOMIC_SEQ_CST)
#define REPLACE(field, old, new) __sync_bool_compare_and_swap(&(field), old, new)
// A frame may be too ill aligned for an atomic store, and is read only while its thread is stopped.
#define NOTE(field, value) (*(volatile u64 *)&(field) = (value))

enum { LONGEST_STRING = 4097, STRING_PIECE = 256 };

struct timespec {
	word seconds, nanoseconds;
};

struct iovec {
	word addr, size;
};

static int has_reader(struct buffer *b) { return (LOAD(b->owner) & 0x3fffffff) != 0; }

static u64 now(struct buffer *b, u32 flags) {
	enum { MONOTONIC = 1 };
	struct timespec t;
	if (b->clock && !(flags & GO)) // a goroutine's stack may be too small for the vDSO
		((int (*)(int, struct timespec *))(word)b->clock)(MONOTONIC, &t);
	else
		system_call(CLOCK_GETTIME, MONOTONIC, (word)&t, 0, 0, 0);
	return t.seconds * 1000000000ull + t.nanoseconds;
}

static u32 hash(u64 key) { return key * 0x9e3779b97f4a7c15 >> 40; }

static struct slot *slot_for(struct buffer *b, u64 key) {
	for (u32 way = 0; way < WAYS; way++) {
		struct slot *slot = &b->slots[LOAD(b->index[(hash(key) + way) % INDEX]) % SLOTS];
		if (slot->key == key)
			return slot;
	}
	return 0;
}

static struct slot *own_slot(struct buffer *b, struct frame *f) {
	f->tp = b->reads_tp ? thread_pointer() : 0;
	struct slot *slot = f->tp ? slot_for(b, f->tp) : 0;
	return slot ? slot : slot_for(b, 2 * system_call(GETTID, 0, 0, 0, 0, 0) + 1);
}

static int is_known_return(struct buffer *b, u64 addr) {
	for (u32 way = 0; way < WAYS; way++)
		if (b->returns[(hash(addr) + way) % RETURNS] == addr)
			return 1;
	return 0;
}

static int passes(struct test *t, u32 count, struct frame *f, u64 duration) {
	int all = 1;
	for (struct test *end = t + count; t < end; t++) {
		u64 value = t->reg == DURATION ? duration : value_of(f, t->reg);
		all &= (((value & t->bits) - t->low) & t->mask) <= t->span;
		if (t->last && all)
			return 1;
		all |= t->last;
	}
	return count == 0;
}

static void ring_bell(struct buffer *b) {
	enum { WAKE = 1 };
	if (__atomic_load_n(&b->listening, __ATOMIC_SEQ_CST) && REPLACE(b->listening, 1, 0)) {
		ADD(b->bell, 1);
		system_call(FUTEX, (word)&b->bell, WAKE, 1, 0, 0);
	}
}

// doze is brief, since nothing wakes a thread when the reader dies.
static void doze(u32 *futex, u32 value, word milliseconds) {
	enum { WAIT_WHILE = 0 };
	struct timespec t = {0, milliseconds * 1000000};
	system_call(FUTEX, (word)futex, WAIT_WHILE, value, (word)&t, 0);
}

static void put_event(struct event *to, struct event *e, struct frame *f) {
	u64 *words = (u64 *)to;
	for (u32 i = 0; i < sizeof *e / 8; i++)
		*words++ = ((u64 *)e)[i];
	for (u32 i = 0; i < REGS; i++)
		*words++ = f->regs[i];
}

// ask hands the event to the reader, which can read the thread's memory while it waits.
static void ask(struct buffer *b, struct frame *f, struct event *e) {
	u32 tid = system_call(GETTID, 0, 0, 0, 0, 0);
	struct request *r = b->requests;
	while (!REPLACE(r->tid, 0, tid)) {
		if (++r < b->requests + REQUESTS)
			continue;
		if (!has_reader(b))
			return;
		doze(&tid, tid, 1);
		r = b->requests;
	}
	r->tp = f->tp;
	put_event(&r->event, e, f);
	STORE(r->state, POSTED);
	ADD(b->posted, 1);
	ring_bell(b);
	while (LOAD(r->state) == POSTED && has_reader(b))
		doze(&r->state, POSTED, 10);
	STORE(f->outcome, REPORTED);
	STORE(r->state, FILLING);
	STORE(r->tid, 0);
}

// stack_end returns how far the stack can be copied, or zero.
static u64 stack_end(struct frame *f, u32 flags, struct slot *slot) {
	u64 sp = f->regs[SP], low = slot->low, high = slot->high;
	if (flags & GO) {
		// Only a user's goroutine has all ones for its second guard. The system's stacks lead to others.
		u64 *g = AT(u64, f->regs[GOROUTINE]);
		if (!slot->copies_goroutines || g[3] != ~0ull)
			return 0;
		low = g[0], high = g[1];
	}
	return low <= sp && sp < high ? high : 0;
}

// fetch copies memory that may not be there, and returns how much was, or an error.
static long fetch(struct slot *slot, void *to, u64 addr, u64 size) {
	struct iovec local = {(word)to, size}, remote = {addr, size};
	return system_call(PROCESS_VM_READV, slot->tid, (word)&local, 1, (word)&remote, 1);
}

static u64 aligned(u64 size) { return (size + 7) & ~7ull; }

// put_reads returns the end of the pieces, or null if the kernel has refused.
static void *put_reads(struct piece *p, struct site *s, struct frame *f, struct slot *slot, u64 end) {
	enum { EFAULT = 14 };
	struct read *r = (struct read *)((struct test *)(s + 1) + s->tests + s->return_tests);
	for (u64 last = 0, i = 0; i < s->reads; i++, r++) {
		u8 *bytes = (u8 *)(p + 1);
		p->addr = r->offset + (r->base == CHAINED ? last : r->base == NO_REG ? 0 : f->regs[r->base]);
		if (r->index != NO_REG)
			p->addr += f->regs[r->index] * r->scale;
		*(u64 *)bytes = p->size = 0;
		if (r->size && p->addr >= f->regs[SP] - RED_ZONE && p->addr < end && end - p->addr >= r->size) {
			copy(bytes, p->addr, p->size = r->size);
		} else {
			for (u32 ended = 0; !ended && p->size < LONGEST_STRING;) {
				u64 at = p->addr + p->size;
				long got = fetch(slot, bytes + p->size, at, r->size ? r->size : STRING_PIECE - at % STRING_PIECE);
				if (got < 0 && got != -EFAULT)
					return 0;
				for (ended = r->size || got <= 0; got > 0; got--)
					ended |= bytes[p->size++] == 0;
			}
		}
		last = *(u64 *)bytes;
		p = (struct piece *)(bytes + aligned(p->size));
	}
	return p;
}

// record puts the event in the thread's ring, unless there is no room or the stack is in doubt.
static int record(struct buffer *b, struct frame *f, struct site *s, struct event *e, struct slot *slot, int with_stack) {
	u64 start = f->regs[SP] - RED_ZONE, end = stack_end(f, s->flags, slot);
	u64 need = sizeof *e + sizeof f->regs + s->room + (with_stack ? sizeof(struct piece) + aligned(end - start) : 0);
	u64 head = slot->head, at = head & (slot->size - 1), skip = at + need > slot->size ? slot->size - at : 0;
	u64 used = head + skip + need - LOAD(slot->tail);
	if ((with_stack && !end) || need > slot->size / 2 || used > slot->size)
		return 0;
	void *ring = (void *)b + slot->ring, *to = ring + (skip ? 0 : at);
	if (skip)
		*(u64 *)(ring + at) = 0;
	struct piece *p = put_reads(to + sizeof *e + sizeof f->regs, s, f, slot, end);
	if (!p)
		return 0;
	if (with_stack) {
		p->addr = start, p->size = end - start;
		copy(p + 1, start, end - start);
		p = (void *)(p + 1) + aligned(end - start);
	}
	e->size = (void *)p - to;
	put_event(to, e, f);
	NOTE(f->head, head + skip + e->size);
	STORE(slot->head, f->head);
	STORE(f->outcome, REPORTED);
	if (used > slot->size / 4)
		ring_bell(b);
	return 1;
}

// A cell counts its blocks in its low half, and adds up bits of their addresses in the other.
static u32 *cell_of_block(struct buffer *b, u64 block) { return &b->tracked[((block >> 4) + (block >> 24)) % TRACKED_CELLS]; }
static u32 tag_of_block(u64 block) { return (block >> 24 << 16) + 1; }

static void track(struct buffer *b, u64 block, int change) { ADD(*cell_of_block(b, block), change * tag_of_block(block)); }

static int is_tracked(struct buffer *b, u64 block) {
	u32 cell = *cell_of_block(b, block);
	return block && (cell == tag_of_block(block) || (u16)cell > 1);
}

// sample takes an allocation with a chance of (size+1) / interval. A wrapper
// and the malloc that it jumps to have one random number, and so one sample.
static void sample(struct buffer *b, struct frame *f, struct site *s, struct event *e) {
	u64 sp = f->regs[SP], size = value_of(f, s->size) * (s->count == NO_REG ? 1 : value_of(f, s->count));
	e->bucket = (u32)((return_address(f, sp) + sp) * BUCKET_HASH) >> (32 - BUCKET_BITS);
	struct bucket *bucket = &b->buckets[e->bucket];
	if (!(s->flags & GATED)) {
		if (s->flags & WRAPS || !bucket->wrapped)
			bucket->random = bucket->random * RANDOM_TIMES + RANDOM_PLUS;
		bucket->wrapped = s->flags & WRAPS;
	}
	e->detail = LOAD(bucket->interval);
	if (bucket->random * e->detail >> 32 <= size)
		e->flags |= SAMPLED;
}

// find_call names a call by its stack pointer at the entry. A goroutine's stack can move.
static u16 find_call(struct frame *f, u32 flags, struct event *e) {
	u64 sp = f->regs[SP] - (flags & RETURN ? PUSHED : 0), g = f->regs[GOROUTINE];
	e->from = return_address(f, sp);
	e->key = flags & GO ? g * 0x9e3779b97f4a7c15 + AT(u64, g)[1] - sp : sp;
	return e->key + __builtin_bswap32(e->key);
}

static void report(struct buffer *b, struct frame *f, struct site *s, struct event *e, int wait, int with_stack) {
	struct slot *slot = own_slot(b, f);
	e->sequence = ADD(b->sequence, 1);
	if (wait || !slot || !record(b, f, s, e, slot, with_stack))
		ask(b, f, e);
}

static void leave_call(void *base, struct buffer *b, struct frame *f, struct site *s, struct event *e) {
	u16 cell = find_call(f, s->flags, e);
	if (LOAD(b->keys[cell]) != e->key) {
		if (b->collisions[cell] || s->flags & WAIT) {
			e->time = now(b, s->flags);
			report(b, f, s, e, 1, 0);
		}
		return;
	}
	struct call *call = &b->calls[cell];
	struct site *entry = base + call->site;
	e->time = now(b, s->flags), e->detail = call->time;
	int with_stack = call->flags & LATE_STACK &&
		(call->flags & MERGED || passes((struct test *)(entry + 1) + entry->tests, entry->return_tests, f, e->time - call->time));
	if (call->flags & ALLOCATES && !(call->flags & WAIT_RETURN)) { // before the program has the block, and can free it
		track(b, f->regs[RESULT], 1);
		e->flags |= TRACKED;
	}
	report(b, f, s, e, s->flags & WAIT || call->flags & WAIT_RETURN, with_stack);
	STORE(b->keys[cell], 0);
}

static void enter_call(struct buffer *b, struct frame *f, struct site *s, struct event *e) {
	u16 cell = find_call(f, s->flags, e);
	struct call *call = &b->calls[cell];
	if (REPLACE(b->keys[cell], 0, e->key))
		call->flags = s->flags;
	else if (b->keys[cell] == e->key) // after a tail call, or a call that never returned
		call->flags |= s->flags | MERGED;
	else
		e->flags |= COLLIDED;
	if (!(e->flags & COLLIDED))
		call->site = f->site;
	report(b, f, s, e, s->flags & WAIT || e->flags & COLLIDED || !is_known_return(b, e->from), !(s->flags & LATE_STACK));
	if (!(e->flags & COLLIDED))
		call->time = now(b, s->flags); // our own time is not the call's
}

// free_block forgets a block that is alone in its cell. Its address may be used many times before the reader could do so.
static void free_block(struct buffer *b, struct frame *f, struct site *s, struct event *e) {
	u64 block = value_of(f, s->freed);
	if (*cell_of_block(b, block) == tag_of_block(block))
		e->flags |= UNTRACKED;
	report(b, f, s, e, 0, 0);
	if (e->flags & UNTRACKED)
		track(b, block, -1);
}

static int count_filtered(struct buffer *b, struct frame *f) {
	struct slot *slot = own_slot(b, f);
	if (!slot)
		return 0;
	NOTE(f->filtered, slot->filtered + 1);
	STORE(slot->filtered, f->filtered);
	STORE(f->outcome, FILTERED);
	return 1;
}

void handle(struct frame *f, void *base) {
	struct buffer *b = base + BUFFER_AT;
	struct site *s = base + f->site;
	struct event e;
	e.size = e.flags = e.bucket = e.key = e.from = e.detail = 0, e.id = s->id;
	if (!has_reader(b)) {
		*(u32 *)(base + ON_AT) = 0;
		return;
	}
	if (s->flags & RETURN) {
		leave_call(base, b, f, s, &e);
		return;
	}
	if (!passes((struct test *)(s + 1), s->tests, f, 0) && (!(s->flags & HIT) || count_filtered(b, f)))
		return;
	if (s->flags & ALLOCATES)
		sample(b, f, s, &e);
	if ((s->flags & ALLOCATES || s->freed != NO_REG) && !(e.flags & SAMPLED) && (s->freed == NO_REG || !is_tracked(b, value_of(f, s->freed))))
		return;
	e.time = now(b, s->flags);
	if (s->flags & ENTRY)
		enter_call(b, f, s, &e);
	else if (s->freed != NO_REG)
		free_block(b, f, s, &e);
	else
		report(b, f, s, &e, s->flags & WAIT, 1);
}

// Sizes, for a test of layout.go.
#define SIZE(name) __asm__(".globl size_" #name "\n.set size_" #name ", %c0" : : "i"(sizeof(struct name)))

void sizes(void) {
	SIZE(frame); SIZE(test); SIZE(read); SIZE(site); SIZE(event); SIZE(slot); SIZE(request); SIZE(buffer);
}
