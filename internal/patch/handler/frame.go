package handler

import (
	"encoding/binary"
	"io"
	"strings"

	"github.com/fpstack/fpstack/regs"
)

// A thread that enters a trampoline moves its stack pointer to a frame, below the red zone.
const (
	redZone   = 128
	magicAt   = 8
	frameRegs = 48
)

func frameSize(arch *regs.Arch) uint64 { return codeFor(arch).labels["size_frame"] }

// FrameSkip is how far below the stack pointer the frame is.
func FrameSkip(arch *regs.Arch) uint64 { return frameSize(arch) + redZone }

// SavedAt is the offset of a register in the frame.
func SavedAt(r regs.Reg) uint64 { return frameRegs + 8*uint64(r) }

// An Outcome is what has come of a hit so far.
type Outcome uint32

// The outcomes.
const (
	Fresh Outcome = iota
	Reported
	Filtered
)

// A Frame is what a thread has saved.
type Frame struct {
	Addr    uint64
	Site    uint32 // the offset of the encoded site
	Outcome Outcome

	bytes []byte
	// intends says that head and filtered are in use.
	intends bool
}

// ReadFrame reads the frame at an address.
func ReadFrame(arch *regs.Arch, memory io.ReaderAt, addr uint64) (*Frame, bool) {
	f := &Frame{Addr: addr, bytes: make([]byte, frameSize(arch))}
	_, err := memory.ReadAt(f.bytes, int64(addr))
	f.Site, f.Outcome = uint32(f.word(0)), Outcome(f.word(0)>>32)
	return f, err == nil
}

func (f *Frame) word(at uint64) uint64 { return binary.LittleEndian.Uint64(f.bytes[at:]) }

// Restore puts saved registers back.
func (f *Frame) Restore(set *regs.Set, which ...regs.Reg) {
	for _, r := range which {
		set.Put(r, f.word(SavedAt(r)))
	}
}

// Discard keeps [FindFrame] from finding a frame whose thread has been taken out of the handler.
func (f *Frame) Discard(memory io.WriterAt) {
	_, _ = memory.WriteAt(make([]byte, 8), int64(f.Addr+magicAt)) // it fails only if the process is gone
}

// Settle completes the outcome of a thread that has made its one store, and not yet noted that. s may be nil.
func (f *Frame) Settle(s *Slot) {
	const headAt, filteredAt = 16, 24
	switch {
	case f.Outcome != Fresh || !f.intends || s == nil:
	case f.word(headAt) != 0 && f.word(headAt) == s.shared.head:
		f.Outcome = Reported
	case f.word(filteredAt) != 0 && f.word(filteredAt) == s.shared.filtered:
		f.Outcome = Filtered
	}
}

// Leave gives a thread in the handler the registers and flags that it had at its site, but for the pc and
// the stack pointer. A thread that is elsewhere is taken to be in the vDSO, perhaps called by the handler.
func Leave(base uint64, set *regs.Set, flags *uint64, memory io.ReaderAt) (*Frame, bool) {
	arch, at := set.Arch, set.PC()-base
	label := codeFor(arch).labels
	addr, ok := set.SP(), true
	inC := at >= label["marked"] && at < label["unmarked"] || at > label["last"]
	word, isX86 := uint64(arch.WordSize), arch.Link == regs.None
	pushedFlags := isX86 && at > label["enter"] && at != label["last"]
	switch {
	case inC:
		addr, ok = FindFrame(base, addr, memory)
	case pushedFlags:
		addr += 2 * word
	case isX86:
		addr += word
	}
	f, readable := ReadFrame(arch, memory, addr)
	if !ok || !readable {
		return nil, false
	}
	f.intends = inC || at >= label["saved"] && at < label["restored"]
	for r := range arch.PC {
		if f.intends && r != arch.SP {
			f.Restore(set, r)
		}
	}
	switch {
	case pushedFlags:
		pushed := make([]byte, word)
		_, err := memory.ReadAt(pushed, int64(addr-2*word))
		*flags, ok = arch.Word(pushed), err == nil
	case arch == regs.ARM64:
		const conditions = 0xf << 28
		f.Restore(set, 16, 17, 30)
		if f.intends {
			*flags = *flags&^conditions | f.word(SavedAt(32))
		}
	case at < label["enter"] && !startsGate(label, at):
		f.Restore(set, 0, 2)
	}
	return f, ok
}

// startsGate reports whether an offset is at the instructions with which a gate saves its two registers.
func startsGate(labels map[string]uint64, at uint64) bool {
	for name, saved := range labels {
		if gate, ok := strings.CutSuffix(name, "_saved"); ok && at >= labels[gate] && at < saved {
			return true
		}
	}
	return false
}

// FindFrame looks above a stack pointer for the frame of a handler that is running.
func FindFrame(base, sp uint64, memory io.ReaderAt) (uint64, bool) {
	const deepest = 8 << 10 // a hardened vDSO may skip a page
	stack := make([]byte, deepest)
	n, _ := memory.ReadAt(stack, int64(sp))
	for at := range max(n-magicAt-7, 0) {
		if addr := sp + uint64(at); binary.LittleEndian.Uint64(stack[at+magicAt:]) == addr+base {
			return addr, true
		}
	}
	return 0, false
}
