package vars

import (
	"debug/dwarf"
	"strings"

	"github.com/fpstack/fpstack/internal/flow"
	"github.com/fpstack/fpstack/internal/flow/x86"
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
		s.size, s.anchored = flow.PrologueSize(x86.Model(arch), code)
		s.sizeSought = true
	}
	return !s.anchored && (s.size == 0 || s.frame.cfa-s.frame.SP != s.size)
}
