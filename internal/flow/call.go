package flow

import (
	"encoding/binary"

	"github.com/fpstack/fpstack/regs"
)

// DirectCall returns the target of code at addr, if that reads as a call to a fixed address; else zero.
// It decodes nothing else, so a search of x86 code must check that a function starts at the target.
func DirectCall(arch *regs.Arch, code []byte, addr uint64) uint64 {
	if len(code) < 5 {
		return 0
	}
	instruction := binary.LittleEndian.Uint32(code)
	switch {
	case arch.Link == regs.None && code[0] == 0xe8:
		return addr + 5 + uint64(int32(binary.LittleEndian.Uint32(code[1:])))
	case arch.Link == regs.None || addr%4 != 0:
	case arch == regs.ARM64 && instruction>>26 == 0b100101:
		return addr + uint64(int32(instruction<<6)>>4)
	case arch == regs.Loong64 && instruction>>26 == 0b010101: // the offset's upper ten bits come last
		return addr + uint64(int32(instruction<<22|instruction>>4&0x3fffc0)>>4)
	}
	return 0
}
