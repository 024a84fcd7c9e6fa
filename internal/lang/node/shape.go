package node

import (
	"bytes"

	"github.com/fpstack/fpstack/regs"
)

// A shape says where the return address is at one instruction. V8 has no call frame
// information, so we follow its instructions from the entry: many builtins never
// make a frame, and some carry the return address in a register while they push arguments.
type shape struct {
	frames   int8     // that this code has made and not yet left
	register regs.Reg // which holds the return address, or None
	slot     int32    // its offset from sp, or noSlot
}

const noSlot = -1

// framed is the shape wherever we know no better. The frame pointer then leads
// to a true frame: the code's own or, if it has none, its caller's.
var framed = shape{frames: 1, register: regs.None, slot: noSlot}

// frameless reports whether the return address is known to be outside any frame record.
func (s shape) frameless() bool {
	return s.frames == 0 && (s.slot != noSlot || s.register != regs.None)
}

// meet keeps what two paths to one instruction agree on.
func (s shape) meet(other shape) shape {
	if s.frames != other.frames {
		return framed
	}
	if s.slot != other.slot {
		s.slot = noSlot
	}
	if s.register != other.register {
		s.register = regs.None
	}
	return s
}

// shapes holds the frameless instructions of some code, by offset.
type shapes map[uint32]shape

func (s shapes) at(offset uint64) shape {
	if found, ok := s[uint32(offset)]; ok {
		return found
	}
	return framed
}

// A transfer is where control goes from an instruction.
type transfer struct {
	size      int
	continues bool // to the next
	calls     bool
	branches  bool
	distance  int // of the branch, from the instruction's start
}

// A machine is V8's code on one architecture.
type machine struct {
	entry    shape
	execute  func(code []byte, s shape) (shape, transfer) // of the first instruction
	teardown string                                       // how generated code leaves its frame
	// prologueEntry is the shape on entry to the builtin that baseline code calls first.
	prologueEntry shape
}

func machineOf(arch *regs.Arch) *machine {
	switch arch {
	case regs.AMD64:
		return &machine{
			entry: shape{register: regs.None}, execute: executeX86,
			teardown: "\x48\x8b\xe5\x5d", // mov rsp, rbp; pop rbp
			// It makes the frame on the function's behalf, so we count it as the function.
			prologueEntry: shape{register: regs.None, slot: word},
		}
	case regs.ARM64:
		entry := shape{register: arch.Link, slot: noSlot}
		return &machine{
			entry: entry, execute: executeARM64, prologueEntry: entry,
			teardown: "\xfd\x7b\xc1\xa8", // ldp x29, x30, [sp], #16
		}
	}
	return nil
}

// A tracer finds the shapes of one piece of code.
type tracer struct {
	*machine
	code    []byte
	seen    shapes
	pending []int
}

// traceBuiltin follows every direct path from the entry.
func (m *machine) traceBuiltin(code []byte, entry shape) shapes {
	t := tracer{machine: m, code: code, seen: shapes{}}
	t.reach(0, entry)
	return t.run(func(_, _ shape, _ transfer) bool { return true })
}

// traceEnds follows only the prologue and the epilogues of generated code, which has its frame in between.
func (m *machine) traceEnds(code []byte) shapes {
	t := tracer{machine: m, code: code, seen: shapes{}}
	t.reach(0, m.entry)
	for at := 0; ; at++ {
		next := bytes.Index(code[at:], []byte(m.teardown))
		if next < 0 {
			break
		}
		at += next
		t.reach(at, framed)
	}
	return t.run(func(before, after shape, f transfer) bool { return !f.calls && after.frames <= before.frames })
}

func (t *tracer) reach(at int, s shape) {
	if at < 0 || at >= len(t.code) {
		return
	}
	if old, ok := t.seen[uint32(at)]; ok {
		if s = old.meet(s); s == old {
			return
		}
	}
	t.seen[uint32(at)] = s
	t.pending = append(t.pending, at)
}

func (t *tracer) run(follow func(before, after shape, f transfer) bool) shapes {
	const maxSteps = 1 << 18 // ten times what the largest builtin takes
	for steps := 0; len(t.pending) > 0; steps++ {
		if steps == maxSteps {
			return shapes{}
		}
		at := t.pending[len(t.pending)-1]
		t.pending = t.pending[:len(t.pending)-1]
		before := t.seen[uint32(at)]
		after, f := t.execute(t.code[at:], before)
		if !follow(before, after, f) {
			continue
		}
		if f.branches {
			t.reach(at+f.distance, after)
		}
		if f.continues {
			t.reach(at+f.size, after)
		}
	}
	frameless := shapes{}
	for at, s := range t.seen {
		if s.frameless() {
			frameless[at] = s
		}
	}
	return frameless
}
