// Package handler is the code that runs in a target at each hit of a patched probe, and
// the buffer through which it reports. The source is in src/, whose layout.h has these structs too.
//
// One mapping of [Size] bytes holds it all: the code, the journal and the sites, which are
// private and read-only; a page that a fork wipes; and the buffer, which is shared.
package handler

//go:generate go run generate.go

import (
	"encoding/binary"
	"unsafe"

	"github.com/fpstack/fpstack/regs"
)

// The parts of the mapping, as offsets.
const (
	JournalAt = 0x10000
	SitesAt   = 0x700000
	OnAt      = 0x1000000
	BufferAt  = 0x1010000
	Size      = BufferAt + bufferSize
)

// A few threads get large rings, and the next ones small. The rest wait at each hit.
const (
	ringsAt               = 0x800000
	largeRings, largeRing = 8, 1 << 20
	smallRings, smallRing = 256, 64 << 10
	bufferSize            = ringsAt + largeRings*largeRing + smallRings*smallRing
)

type code struct {
	labels map[string]uint64
	bytes  string
}

func codeFor(arch *regs.Arch) *code {
	switch arch {
	case regs.AMD64:
		return &amd64Code
	case regs.I386:
		return &i386Code
	case regs.ARM64:
		return &arm64Code
	}
	return nil
}

// Exists reports whether there is a handler for an architecture.
func Exists(arch *regs.Arch) bool { return codeFor(arch) != nil }

// Code returns the handler that goes at an address.
func Code(arch *regs.Arch, base uint64) []byte {
	c := codeFor(arch)
	code := []byte(c.bytes)
	if after, needed := c.labels["has_start"]; needed {
		binary.LittleEndian.PutUint32(code[after-4:], uint32(base))
	}
	return code
}

// Flags say what happens at a [Site].
type Flags uint32

// The flags.
const (
	Hit        Flags = 1 << iota // it is a probe's, and hits that fail its tests are counted
	Wait                         // the thread waits for the reader
	Entry                        // the call's return is wanted
	Return                       // a call may end here
	Go                           // the stack is a goroutine's
	LateStack                    // the stack is taken at the return, and not at the entry
	WaitReturn                   // the thread waits at the return
	Allocates                    // calls are sampled by size, and their results tracked
	Wraps                        // it may end by jumping to malloc
	gated
)

// These stand where a register could.
const (
	NoReg    = 0xff
	Duration = 0xfe // in a return's test
	Chained  = 0xfd // as a read's base: what the read before it gave
)

// Argument returns what stands for an argument of a C function that is being entered, in a [Test] or as an allocator's.
func Argument(arch *regs.Arch, index int) uint8 {
	const onStack = 0x80
	if len(arch.CallArgs) == 0 {
		return onStack + uint8(index)
	}
	return uint8(arch.CallArgs[index])
}

// A Test holds if ((value & Bits) - Low) & Mask is at most Span.
type Test struct {
	Bits, Low, Mask, Span uint64
	Reg                   uint8
	Last                  bool // it ends a group of tests that must all hold; any group will do
	_                     [6]byte
}

// A Read copies the memory at Offset + Base + Index*Scale.
type Read struct {
	Offset             uint64
	Base, Index, Scale uint8
	Size               uint8 // zero for a string
	_                  [4]byte
}

// A Site tells the handler what to do at one address.
type Site struct {
	ID                 uint32 // not zero
	Flags              Flags
	Tests, ReturnTests []Test
	Reads              []Read
	Size, Count, Freed uint8 // an allocator's arguments, as registers
}

// Holds reports whether a value passes the test.
func (t *Test) Holds(value uint64) bool { return (value&t.Bits-t.Low)&t.Mask <= t.Span }

// Passes reports whether a thread with these registers passes the site's tests.
func (s *Site) Passes(set *regs.Set) bool {
	all := true
	for _, t := range s.Tests {
		value, _ := set.Get(regs.Reg(t.Reg))
		all = all && t.Holds(value)
		if t.Last && all {
			return true
		}
		all = all || t.Last
	}
	return len(s.Tests) == 0
}

type siteHeader struct {
	Flags                     Flags
	ID, Room                  uint32
	Tests, ReturnTests, Reads uint16
	Size, Count, Freed        uint8
	_                         [3]byte
}

// Encode returns the site as the handler reads it, and the offset of the gate that suits it.
func (s *Site) Encode(arch *regs.Arch) (encoded []byte, gate uint64) {
	const longestString = 4097 + 256 + 7 // its last piece ends on a boundary
	name, flags := s.gate(arch)
	h := siteHeader{
		Flags: flags, ID: s.ID, Size: s.Size, Count: s.Count, Freed: s.Freed,
		Tests: uint16(len(s.Tests)), ReturnTests: uint16(len(s.ReturnTests)), Reads: uint16(len(s.Reads)),
	}
	for _, r := range s.Reads {
		h.Room += pieceHeader + 8
		if r.Size == 0 {
			h.Room += longestString
		}
	}
	for _, part := range []any{h, s.Tests, s.ReturnTests, s.Reads} {
		encoded, _ = binary.Append(encoded, binary.LittleEndian, part) // all have fixed sizes
	}
	return encoded, codeFor(arch).labels[name]
}

func (s *Site) gate(arch *regs.Arch) (string, Flags) {
	first := Argument(arch, 0)
	switch {
	case arch != regs.AMD64 || s.Flags&(Wait|Go) != 0 || len(s.Tests) > 0:
	case s.Flags&Return != 0:
		return "gate_return", s.Flags
	case s.Flags&Allocates == 0 && s.Freed == first:
		return "gate_free", s.Flags
	case s.Flags&Allocates == 0 || s.Size != first || s.Count != NoReg || s.Freed != NoReg:
	case s.Flags&Wraps != 0:
		return "gate_wrapper", s.Flags | gated
	default:
		return "gate_malloc", s.Flags | gated
	}
	return "gate_plain", s.Flags
}

const pieceHeader = 16

type eventHeader struct {
	size, id       uint32
	sequence, time uint64
	key, from      uint64
	detail         uint64
	flags, bucket  uint32
}

const eventSize = uint64(unsafe.Sizeof(eventHeader{}))

type slot struct {
	key                   uint64
	head, tail, filtered  uint64
	low, high             uint64
	ring, size            uint32
	tid, copiesGoroutines uint32
}

// The states of a request.
const filling, posted, answered = 0, 1, 2

const mostRegisters = 34

type request struct {
	tid, state uint32
	tp         uint64
	event      eventHeader
	regs       [mostRegisters * 8]byte
}

// Buckets is how many sampling intervals there are. A call's return address and stack pointer choose one.
const Buckets = 4096

const ways = 4

type shared struct {
	keys, collisions [1 << 16]uint64
	tracked          [1 << 20]uint32
	buckets          [Buckets]struct {
		random, _ uint32
		interval  uint64
	}
	_              [1 << 16][2]uint64
	returns        [1 << 15]uint64
	index          [1 << 14]uint16
	slots          [4096]slot
	requests       [256]request
	owner, readsTP uint32
	clock          uint64
	_              [6]uint64
	sequence       uint64
	posted         uint32
	listening      uint32
	bell           uint32
}

func hash(key uint64) int { return int(key * 0x9e3779b97f4a7c15 >> 40) }
