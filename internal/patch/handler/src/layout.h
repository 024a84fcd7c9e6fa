// What the handler, its assembly and package handler agree on. layout.go has the same structs.

// The parts of the mapping, as offsets from the handler's first byte.
#define ON_AT 0x1000000 // a word that is zero in a forked child, and once the reader is known to be gone
#define BUFFER_AT 0x1010000

// The tables that the assembly reads, as offsets in the buffer.
#define KEYS_AT 0
#define COLLISIONS_AT 0x80000
#define TRACKED_AT 0x100000
#define BUCKETS_AT 0x500000

#define TRACKED_CELLS 0x100000
#define BUCKET_BITS 12
#define BUCKET_HASH 0x61c88647
#define RANDOM_TIMES 1664525
#define RANDOM_PLUS 1013904223

// A frame holds a thread's state on its own stack, below the red zone.
#define RED_ZONE 128
#define FRAME_MAGIC 8
#define FRAME_HEAD 16
#define FRAME_FILTERED 24
#define FRAME_TP 32
#define FRAME_REGS 48
#ifdef __x86_64__
#define REGS 16
#elif defined __i386__
#define REGS 8
#else
#define REGS 34
#endif
#define FRAME_SKIP (FRAME_REGS + 8 * REGS + RED_ZONE)

#ifndef __ASSEMBLER__

typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;
typedef unsigned long word;

#define AT(type, addr) ((type *)(word)(addr))

enum { FRESH, REPORTED, FILTERED };

struct frame {
	u32 site;     // the offset of its struct site
	u32 outcome;  // set last of all
	u64 magic;    // the frame's address plus the handler's, while the registers are saved here
	u64 head;     // what the slot's head is about to become
	u64 filtered; // and its count of filtered hits
	u64 tp;
	u64 unused;
	u64 regs[REGS]; // by DWARF number
};

enum {
	HIT = 1 << 0,         // report a hit
	WAIT = 1 << 1,        // wait for the reader to deal with it
	ENTRY = 1 << 2,       // the call's return is wanted
	RETURN = 1 << 3,      // a call may end here
	GO = 1 << 4,          // the stack is a goroutine's
	LATE_STACK = 1 << 5,  // take the stack at the return and not at the entry
	WAIT_RETURN = 1 << 6, // wait at the return
	ALLOCATES = 1 << 7,   // sample by size, and track the result
	WRAPS = 1 << 8,       // it may end by jumping to malloc
	GATED = 1 << 9,       // the assembly has drawn the random number
	MERGED = 1 << 10,     // of a call: it has been through several entries
};

enum { ON_STACK = 0x80, NO_REG = 0xff, DURATION = 0xfe, CHAINED = 0xfd };

// A test holds if ((value & bits) - low) & mask is at most span.
struct test {
	u64 bits, low, mask, span;
	u8 reg, last; // last ends a group of tests that must all hold; any group will do
};

// A read is of offset + base + index*scale. A CHAINED base is what the read before it gave.
struct read {
	u64 offset;
	u8 base, index, scale, size; // a size of zero is a string
};

// A site is followed by its tests, its return tests and its reads.
struct site {
	u32 flags, id;
	u32 room; // for what the reads copy
	u16 tests, return_tests, reads;
	u8 size, count, freed; // an allocator's arguments, as registers
};

enum { COLLIDED = 1, SAMPLED = 2, TRACKED = 4, UNTRACKED = 8 };

// An event is followed by the registers and, in a ring, by pieces of memory.
struct event {
	u32 size, id; // an id of zero skips to the ring's start
	u64 sequence, time;
	u64 key, from; // of a call: its stack frame and its return address
	u64 detail;    // when the call began or, of an allocation, the sampling interval
	u32 flags, bucket;
};

struct piece {
	u64 addr, size;
};

// A slot is one thread's. Only the thread writes head and filtered.
struct slot {
	u64 key; // its thread pointer, or twice its ID plus one
	u64 head, tail, filtered;
	u64 low, high; // the part of its stack that is sure to stay mapped
	u32 ring, size;
	u32 tid, copies_goroutines;
};

enum { FILLING, POSTED, ANSWERED };

struct request {
	u32 tid, state;
	u64 tp;
	struct event event;
	u64 regs[34];
};

struct call {
	u64 time;
	u32 site, flags;
};

struct bucket {
	u32 random, wrapped;
	u64 interval;
};

enum { CELLS = 1 << 16, RETURNS = 1 << 15, INDEX = 1 << 14, SLOTS = 4096, REQUESTS = 256, WAYS = 4 };

struct buffer {
	u64 keys[CELLS];       // the calls whose returns are wanted
	u64 collisions[CELLS]; // and how many more have found their cell taken
	u32 tracked[TRACKED_CELLS];
	struct bucket buckets[1 << BUCKET_BITS];
	struct call calls[CELLS];
	u64 returns[RETURNS]; // the return addresses that the reader has seen to
	u16 index[INDEX];
	struct slot slots[SLOTS];
	struct request requests[REQUESTS];
	u32 owner; // a robust futex, which the kernel marks when the reader dies
	u32 reads_tp;
	u64 clock; // the vDSO's clock_gettime, or zero
	u64 apart[6];
	u64 sequence;
	u32 posted, listening, bell;
};

_Static_assert(__builtin_offsetof(struct frame, regs) == FRAME_REGS, "");
_Static_assert(__builtin_offsetof(struct buffer, collisions) == COLLISIONS_AT, "");
_Static_assert(__builtin_offsetof(struct buffer, tracked) == TRACKED_AT, "");
_Static_assert(__builtin_offsetof(struct buffer, buckets) == BUCKETS_AT, "");

#endif
