package oracle

import (
	"encoding/binary"

	"github.com/fpstack/fpstack/regs"
)

// A kind is what an instruction can do to the stack of calls.
type kind uint8

const (
	plain     kind = iota
	call           // direct or not
	ret            // may also go elsewhere than to the caller
	indirect       // a jump to a computed address
	system         // a system call
	exclusive      // a store that fails if the thread has stopped since its load
)

// A machine is all that the oracle knows of an instruction set. It shares nothing
// with the unwinder's own models, so that one fault cannot be in both.
type machine struct {
	// classify is given at least longestInstruction bytes.
	classify func(code []byte) kind
	trap     []byte
}

const longestInstruction = 16

var machines = map[*regs.Arch]machine{
	regs.AMD64:   {func(code []byte) kind { return classifyX86(code, true) }, []byte{0xcc}},
	regs.I386:    {func(code []byte) kind { return classifyX86(code, false) }, []byte{0xcc}},
	regs.ARM64:   {classifyARM64, []byte{0x00, 0x00, 0x20, 0xd4}},
	regs.Loong64: {classifyLoong64, []byte{0x00, 0x00, 0x2a, 0x00}},
}

func classifyX86(code []byte, rex bool) kind {
	for len(code) > 6 && (isX86Prefix(code[0]) || rex && code[0]>>4 == 4) {
		code = code[1:]
	}
	switch op, next := code[0], code[1]; {
	case op == 0xe8 && binary.LittleEndian.Uint32(code[1:]) == 0 && code[5]&0xf8 == 0x58:
		return plain // a call to a pop only pushes the pc
	case op == 0xe8, op == 0xff && next>>3&7 == 2:
		return call
	case op == 0xc3, op == 0xc2:
		return ret
	case op == 0xff && next>>3&7 == 4:
		return indirect
	case op == 0x0f && (next == 0x05 || next == 0x34), op == 0xcd:
		return system
	}
	return plain
}

func isX86Prefix(b byte) bool {
	switch b {
	case 0x2e, 0x3e, 0x64, 0x65, 0x66, 0x67, 0xf2, 0xf3:
		return true
	}
	return false
}

func classifyARM64(code []byte) kind {
	switch op := binary.LittleEndian.Uint32(code); {
	case op>>26 == 0x25, op&0xfeff0000 == 0xd63f0000:
		return call
	case op&0xffff0000 == 0xd65f0000:
		return ret
	case op&0xfeff0000 == 0xd61f0000:
		return indirect
	case op == 0xd4000001:
		return system
	case op&0x3fe00000 == 0x08000000:
		return exclusive
	}
	return plain
}

func classifyLoong64(code []byte) kind {
	const bl, jirl, ra = 0x15, 0x13, 1
	switch op := binary.LittleEndian.Uint32(code); {
	case op>>26 == bl, op>>26 == jirl && op&31 == ra:
		return call
	case op>>26 == jirl && op>>5&31 == ra:
		return ret
	case op>>26 == jirl:
		return indirect
	case op == 0x002b0000:
		return system
	}
	return plain
}
