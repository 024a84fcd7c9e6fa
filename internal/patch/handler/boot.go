package handler

import (
	"encoding/binary"

	"github.com/fpstack/fpstack/regs"
)

// A Boot lets a stopped thread make system calls for the tracer, and call functions. The tracer takes
// it back at the end of each. Should the tracer die, the thread puts back its own mask and registers.
type Boot struct {
	Code []byte
	// Return is the offset that a function returns to. Its result is then the second argument of a harmless call.
	// Call makes any system call, and Open one that gives a descriptor.
	Return, Call, Open uint64

	// Stack goes at SP, which is the stack pointer for all three.
	Stack []byte
	SP    uint64
}

// BootSize returns the length of a Boot's Code.
func BootSize(arch *regs.Arch) uint64 {
	label := codeFor(arch).labels
	return label["boot_end"] - label["boot"]
}

// NewBoot makes a Boot whose Code goes at addr, for a thread that is to go on with these
// registers, flags and signal mask. It reports false if the pc is out of reach from there.
func NewBoot(addr uint64, set *regs.Set, flags, mask uint64) (*Boot, bool) {
	const noDescriptor = ^uint64(0)
	c := codeFor(set.Arch)
	start := c.labels["boot"]
	b := &Boot{Code: []byte(c.bytes[start:c.labels["boot_end"]]), Call: c.labels["boot_call"] - start, Open: c.labels["boot_open"] - start}
	saved, last := []regs.Reg{0, 1, 2, 4, 5, 8, 9, 10, 11}, []uint64{flags, set.PC()}
	switch set.Arch {
	case regs.I386:
		saved = []regs.Reg{0, 1, 2, 3, 5, 6, 7}
	case regs.ARM64:
		const reach, branch = 1 << 27, 0x14000000
		saved, last = []regs.Reg{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 30}, last[:1]
		end := len(b.Code) - 4
		distance := set.PC() - addr - uint64(end)
		if distance+reach >= 2*reach {
			return nil, false
		}
		binary.LittleEndian.PutUint32(b.Code[end:], branch|uint32(distance)<<4>>6)
	}
	push := func(value uint64, size int) {
		b.Stack = append(b.Stack, binary.LittleEndian.AppendUint64(nil, value)[:size]...)
	}
	push(noDescriptor, set.Arch.WordSize)
	push(mask, 8)
	for _, r := range saved {
		value, _ := set.Get(r)
		push(value, set.Arch.WordSize)
	}
	for _, value := range last {
		push(value, set.Arch.WordSize)
	}
	b.SP = set.SP() - redZone - 16 - uint64(len(b.Stack))
	return b, true
}
