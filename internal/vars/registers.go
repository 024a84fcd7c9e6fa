package vars

import (
	"encoding/binary"

	"github.com/fpstack/fpstack/regs"
)

// A bank is a run of floating-point or vector registers in the kernel's set of them.
type bank struct {
	first, count uint64 // in DWARF's numbering
	offset, size uint64
}

// layout returns the number of an architecture's general registers, and its other banks.
func layout(arch *regs.Arch) (general uint64, banks []bank) {
	switch arch {
	case regs.AMD64:
		return 17, []bank{{17, 16, 160, 16}}
	case regs.I386:
		return 9, []bank{{21, 8, 160, 16}}
	case regs.ARM64:
		return 32, []bank{{64, 32, 0, 16}}
	}
	return 32, []bank{{32, 32, 0, 8}}
}

// register returns the bytes of a register, by its DWARF number.
func (f *frame) register(number uint64) ([]byte, error) {
	arch := f.regs.Arch
	general, banks := layout(arch)
	if f.clobbered {
		return nil, errNotSaved
	}
	if number < general {
		r := regs.Reg(number)
		// After a call, any other register holds something of the callee's.
		survives := f.Exact || r == arch.SP || r == arch.PC || arch.CalleeSaved&(1<<r) != 0
		if value, ok := f.regs.Get(r); ok && survives {
			return binary.LittleEndian.AppendUint64(nil, value)[:arch.WordSize], nil
		} else if survives {
			return nil, errNotCaptured
		}
	}
	if !f.Exact {
		return nil, errNotSaved
	}
	for _, b := range banks {
		if at := b.offset + (number-b.first)*b.size; number-b.first < b.count && at+b.size <= uint64(len(f.vectors)) {
			return f.vectors[at : at+b.size], nil
		}
	}
	return nil, errNotCaptured
}

func (f *frame) canonicalAddress() (uint64, error) {
	if f.cfa == 0 {
		return 0, errNoFrame
	}
	return f.cfa, nil
}
