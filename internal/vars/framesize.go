package vars

import (
	"bytes"
	"debug/dwarf"
	"strings"

	"golang.org/x/arch/x86/x86asm"

	"github.com/fpstack/fpstack/regs"
)

// stackPointerMoved reports whether the stack pointer is not the one that DWARF means.
//
// On x86, LLVM counts a slot from where the prologue leaves the stack pointer,
// even while arguments are pushed for a call, and in the epilogue.
func (s *scope) stackPointerMoved() bool {
	arch := s.frame.regs.Arch
	if s.function == nil || arch.Link != regs.None || !strings.Contains(s.function.raw.Unit.Root().Own(dwarf.AttrProducer).Text(), "clang") {
		return false
	}
	if !s.sizeSought {
		var code []byte
		if ranges := s.function.ranges(); len(ranges) > 0 {
			code = s.frame.Image.Bytes(ranges[0][0])
			code = code[:min(uint64(len(code)), ranges[0][1]-ranges[0][0])]
		}
		s.size, s.anchored = frameSize(code, arch.WordSize)
		s.sizeSought = true
	}
	return !s.anchored && (s.size == 0 || s.frame.cfa-s.frame.SP != s.size)
}

// frameSize returns the size of the frame that a function's prologue makes, with the
// return address, or 0 if that is not plain. An anchored frame has a frame pointer.
func frameSize(code []byte, word int) (size uint64, anchored bool) {
	const maxInstructions = 4096
	sp, fp, scratch := x86asm.RSP, x86asm.RBP, x86asm.RAX
	if word == 4 {
		sp, fp, scratch = x86asm.ESP, x86asm.EBP, x86asm.EAX
	}
	size = uint64(word)
	if bytes.HasPrefix(code, []byte("\xf3\x0f\x1e")) && len(code) >= 4 { // endbr
		code = code[4:]
	}
	for n := 0; len(code) > 0; n++ {
		inst, err := x86asm.Decode(code, 8*word)
		begun := size > uint64(word) // it may come after an early return
		if err != nil && !begun || n == maxInstructions {
			return 0, false
		}
		code = code[max(inst.Len, 1):]
		_, isRegister := inst.Args[0].(x86asm.Reg)
		amount, isConstant := inst.Args[1].(x86asm.Imm)
		switch {
		case inst.Op == x86asm.MOV && inst.Args[0] == fp && inst.Args[1] == sp && begun:
			return 0, true
		case inst.Op == x86asm.SUB && inst.Args[0] == sp && isConstant:
			return size + uint64(amount), false
		case inst.Op == x86asm.PUSH && inst.Args[0] == scratch: // a short way to make room for one word
			return size + uint64(word), false
		case inst.Op == x86asm.PUSH && isRegister:
			size += uint64(word)
		case begun:
			return size, false
		}
	}
	return size, false
}
