// Package stub describes the code that makes system calls in a target on our behalf,
// chiefly to finish a transfer that a stop has cut short.
//
// The tracer puts the stub in the unused bytes at the end of a page of code, puts a
// [Frame] below the thread's stack pointer, and points the thread at both. From then
// on the thread needs no tracer. It makes the frame's calls one after another, adds up
// what they transfer, restores its registers and goes on after its own call.
//
// The stack pointer stays at the frame until the last instructions, so a thread in the
// stub is easy to unwind: see [Leave]. The source is in asm/.
package stub

//go:generate go run generate.go

import (
	"encoding/binary"
	"io"

	"github.com/fpstack/fpstack/regs"
	"github.com/fpstack/fpstack/vmem"
)

// Code is one architecture's stub. It is entered at its first byte.
type Code struct {
	Bytes string
	// After is the offset that its system call returns to.
	After uint64
	// Tail is the offset from which the stack pointer may have left the frame.
	Tail uint64
	// CIE and FDE are the offsets of its call frame information, which follows the instructions.
	CIE, FDE uint64
}

// For returns an architecture's stub.
func For(arch *regs.Arch) *Code {
	switch arch {
	case regs.AMD64:
		return &amd64Code
	case regs.I386:
		return &i386Code
	case regs.ARM64:
		return &arm64Code
	}
	return &loong64Code
}

// Size is the length of the stub, which always ends where a page does.
func (c *Code) Size() uint64 { return uint64(len(c.Bytes)) }

// Fits reports whether the stub may go in the unused bytes from start to the end of a page. The first of them are for probes.
func (c *Code) Fits(start, pageEnd uint64) bool {
	const forProbes = 64
	return (start+3)&^3+forProbes+c.Size() <= pageEnd
}

// Base returns where the stub begins if pc is in one, and whether pc lies where one could be.
func (c *Code) Base(pc uint64) (base uint64, possible bool) {
	const smallestPage = 4096
	base = pc&^(smallestPage-1) + smallestPage - c.Size()
	return base, pc-base < c.CIE
}

// On arm64 the tail is a table of exits, each with a branch to one address as its last word.
const (
	Exits    = 6
	ExitSize = 16
	branchAt = 12
	branch   = 0x14000000
)

// ExitBranch returns the address of the branch of the exit at this address, and the
// instruction that takes it to pc. It reports false if pc is out of reach.
func ExitBranch(exit, pc uint64) (at uint64, instruction uint32, ok bool) {
	const reach = 1 << 27
	at = exit + branchAt
	return at, branch | uint32(pc-at)<<4>>6, pc-at+reach < 2*reach
}

// NumberRegister returns the register in which a system call takes its number.
func NumberRegister(arch *regs.Arch) regs.Reg {
	switch arch {
	case regs.ARM64:
		return 8
	case regs.Loong64:
		return 11
	}
	return arch.Result
}

// Leave turns the registers of a thread in the stub into those of the system call that the
// stub works for. It returns that call's number, or -1 if the call is over. For a thread
// anywhere else it changes nothing and reports false. It allocates only in the tail.
func Leave(set *regs.Set, stack vmem.Frozen, memory io.ReaderAt) (number int, ok bool) {
	arch, code := set.Arch, For(set.Arch)
	base, possible := code.Base(set.PC())
	if !possible {
		return -1, false
	}
	if frame, ok := ReadFrame(arch, base, stack.Bytes(set.SP())); ok {
		frame.Restore(set)
		return frame.Number, true
	}
	offset := set.PC() - base
	if offset != code.Tail && (arch != regs.ARM64 || offset < code.Tail) || memory == nil {
		return -1, false
	}
	found := make([]byte, code.CIE)
	if _, err := memory.ReadAt(found, int64(base)); err != nil || string(found[:code.Tail]) != code.Bytes[:code.Tail] {
		return -1, false
	}
	return -1, leaveTail(set, stack, base, found)
}

// leaveTail is for a thread whose stack pointer has left the frame.
func leaveTail(set *regs.Set, stack vmem.Frozen, base uint64, code []byte) bool {
	const rcx, t0 = 2, 12
	arch, sp := set.Arch, set.SP()
	var pc uint64
	var known bool
	switch arch {
	case regs.AMD64:
		pc, known = set.Get(rcx)
	case regs.Loong64:
		pc, known = set.Get(t0)
	case regs.I386:
		if top := stack.Bytes(sp); len(top) >= arch.WordSize {
			pc, sp, known = arch.Word(top), sp+topSize, true
		}
	case regs.ARM64:
		offset := set.PC() - base
		at := offset - (offset-arm64Code.Tail)%ExitSize + branchAt
		if offset != at {
			sp += topSize
		}
		pc, known = base+at+uint64(int32(binary.LittleEndian.Uint32(code[at:])<<6)>>4), true
	}
	if known {
		set.Put(arch.PC, pc)
		set.Put(arch.SP, sp)
	}
	return known
}
