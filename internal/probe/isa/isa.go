// Package isa is what a breakpoint needs to know of each instruction set: the
// trap, and how a thread gets past the instruction that a trap has replaced.
//
// The trap is never lifted, since another thread could slip through. A common or
// pc-relative instruction is emulated; any other runs as a copy that ends in a trap.
package isa

import (
	"encoding/binary"
	"errors"

	"github.com/fpstack/fpstack/regs"
)

// Room is the most bytes that a copy takes, with its traps.
const Room = 20

// An ISA is the facts of one instruction set.
type ISA struct {
	Trap []byte
	// TrapSkips is how far past a trap the pc is when the thread stops.
	TrapSkips uint64
	// Resumes says that a thread goes on from a hardware breakpoint without hitting it again.
	Resumes bool

	Syscall       []byte
	SyscallNumber regs.Reg

	Goroutine regs.Reg   // where compiled Go keeps its goroutine
	GoArgs    []regs.Reg // the integer arguments of a Go function
	// GoStackCheck returns the length of the stack check that a Go function starts with, or zero.
	GoStackCheck func(code []byte) uint64

	// Plan works out how to get past the instruction at addr, given a place for its copy.
	Plan   func(code []byte, addr, copyAt uint64) (Plan, error)
	length func(code []byte) int // zero if it cannot be decoded
}

// A Plan is how to get past one instruction. It has Emulate, Copy or both.
type Plan struct {
	Length uint64
	// Emulate does what the instruction does to all but the pc, and returns the next
	// pc. If the instruction would fault, it changes nothing and reports false.
	Emulate func(r *regs.Set, m Memory) (next uint64, ok bool)
	// Copy is the instruction followed by a trap. A conditional branch leads to a
	// second trap, which stands for Target.
	Copy   []byte
	Target uint64
}

// Memory is the thread's memory, with the protections that the thread would meet.
type Memory interface {
	Load(addr uint64, size int) (uint64, bool)
	Store(addr, value uint64, size int) bool
}

var (
	errUndecodable = errors.New("its instruction cannot be decoded")
	errImmovable   = errors.New("its instruction cannot be run in another place")
)

// For returns the instruction set of an architecture.
func For(arch *regs.Arch) *ISA {
	switch arch {
	case regs.AMD64:
		return &amd64
	case regs.I386:
		return &i386
	case regs.ARM64:
		return &arm64
	}
	return &loong64
}

// Boundary returns the offset of the first instruction that starts at or after offset.
func (s *ISA) Boundary(code []byte, offset uint64) (at uint64, decoded bool) {
	for at < offset {
		length := s.length(code[at:])
		if length == 0 {
			return 0, false
		}
		at += uint64(length)
	}
	return at, true
}

// Return does what a return instruction would at a function's entry, and gives the next pc.
func Return(r *regs.Set, m Memory) (next uint64, ok bool) {
	if r.Arch.Link != regs.None {
		return r.Get(r.Arch.Link)
	}
	next, ok = m.Load(r.SP(), r.Arch.WordSize)
	if ok {
		r.Put(r.Arch.SP, r.SP()+uint64(r.Arch.WordSize))
	}
	return next, ok
}

func get(r *regs.Set, reg regs.Reg) uint64 {
	value, _ := r.Get(reg)
	return value
}

// The rest serves the machines whose instructions are all one 32-bit word.

func wordLength(code []byte) int { return 4 * min(len(code)/4, 1) }

func words(instructions ...uint32) (code []byte) {
	for _, w := range instructions {
		code = binary.LittleEndian.AppendUint32(code, w)
	}
	return code
}

// signed returns a field of an instruction, extended by its sign.
func signed(w uint32, low, bits int) uint64 {
	return uint64(int64(w>>low) << (64 - bits) >> (64 - bits))
}

// setting plans an instruction that puts a constant in a register, or in regs.None, and goes to next.
func setting(reg regs.Reg, value, next uint64) Plan {
	return Plan{Length: 4, Emulate: func(r *regs.Set, _ Memory) (uint64, bool) {
		r.Put(reg, value)
		return next, true
	}}
}

// wordStackCheck finds the end of Go's stack check, given tests for its first and last instructions.
func wordStackCheck(code []byte, first, last func(uint32) bool) uint64 {
	const longest = 8 * 4
	for at := 0; at+4 <= min(len(code), longest) && first(binary.LittleEndian.Uint32(code)); at += 4 {
		if last(binary.LittleEndian.Uint32(code[at:])) {
			return uint64(at + 4)
		}
	}
	return 0
}
