package php

import (
	"bytes"
	"encoding/binary"
	"path"
	"strings"

	"github.com/fpstack/fpstack/internal/lang"
	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/regs"
	"github.com/fpstack/fpstack/unwind"
	"github.com/fpstack/fpstack/vmem"
)

// PCRE compiles each regular expression to one function, which has no unwind information and keeps no frame
// pointer. Backtracking makes it too tangled to follow to its return, but on x86-64 they all start alike:
//
//	push %rbx; push %r15; push %r14; push %r13; push %rbp; mov %rdi,%rbx; sub $size,%rsp
var (
	patternPrologue = []byte{0x53, 0x41, 0x57, 0x41, 0x56, 0x41, 0x55, 0x55, 0x48, 0x89, 0xfb, 0x48}
	patternSaves    = [...]regs.Reg{6, 13, 14, 15, 3} // from the last pushed
)

// leavePattern steps out of such a function, but for the few instructions that push, pop and return.
func (s *stepper) leavePattern(c *unwind.Cursor) unwind.Verdict {
	frame := c.Frame()
	m := s.process.Space.Map().Find(frame.Address())
	if s.process.Arch != regs.AMD64 || m == nil || m.Perm&vmem.Exec == 0 || movesStack(s.now.Prefix(frame.PC, 2)) && frame.Exact {
		return unwind.NotMine
	}
	size, ok := s.patternFrameSize(m.Start, frame.PC)
	saved := frame.SP + size
	slot := saved + 8*uint64(len(patternSaves))
	pc, copied := c.Word(slot)
	if !ok || !copied || !s.mayBePCRE(pc) {
		return unwind.NotMine
	}
	for i, register := range patternSaves {
		value, _ := c.Word(saved + 8*uint64(i))
		c.Regs().Put(register, value)
	}
	return c.Return(pc, slot+8)
}

// movesStack reports whether an instruction is a pop or a return, before which the frame is not as the prologue left it.
func movesStack(code []byte) bool {
	const rex, pop, popToMemory, ret = 0x41, 0x58, 0x8f, 0xc3
	code = bytes.TrimPrefix(code, []byte{rex})
	return len(code) == 0 || code[0]&^7 == pop || code[0] == popToMemory || code[0] == ret
}

// patternFrameSize finds the last prologue that ends before pc.
func (s *stepper) patternFrameSize(start, pc uint64) (uint64, bool) {
	for _, reach := range [...]uint64{2 << 10, 32 << 10, 512 << 10} {
		reach = min(reach, pc-start)
		code, _ := s.now.Bytes(pc-reach, reach)
		at := bytes.LastIndex(code, patternPrologue)
		if at < 0 {
			continue
		}
		switch sub := code[at+len(patternPrologue):]; {
		case len(sub) >= 3 && sub[0] == 0x83 && sub[1] == 0xec:
			return uint64(sub[2]), true
		case len(sub) >= 6 && sub[0] == 0x81 && sub[1] == 0xec:
			return uint64(binary.LittleEndian.Uint32(sub[2:])), true
		}
		break
	}
	return 0, false
}

// mayBePCRE reports whether a return address is in that library, or in a PHP that has it built in, after an indirect call.
func (s *stepper) mayBePCRE(pc uint64) bool {
	image := s.process.Space.Find(pc)
	if image == nil || image != s.image && !isPCRE(image.Path) {
		return false
	}
	const indirect, callMask, call, longest = 0xff, 0x38, 0x10, 7
	code := image.Bytes(pc - image.Bias - longest)
	for at := 0; at+2 <= longest && len(code) >= longest; at++ {
		if code[at] == indirect && code[at+1]&callMask == call {
			return true
		}
	}
	return false
}

func isPCRE(file string) bool { return strings.HasPrefix(path.Base(file), "libpcre2") }

var patternSite = &lang.Site{Calls: []stack.Frame{{Function: "(compiled regular expression)", Lang: stack.JIT}}}

// namePatterns names the frames of PCRE's code. Those of OPcache's must have been marked.
func (n *nativeCode) namePatterns(frames []lang.Frame) {
	for i := len(frames) - 2; i >= 0; i-- {
		f, caller := &frames[i], &frames[i+1]
		switch {
		case f.Image != nil || f.Plumbing:
		case caller.Site == patternSite:
			f.Plumbing = true
		case caller.Image == nil:
		case isPCRE(caller.Image.Path), n.Contains(caller) && caller.Via == unwind.ViaRuntime, strings.Contains(n.PartOf(caller).Symbol, "pcre2"):
			f.Site = patternSite
		}
	}
}
