package node

import (
	"github.com/fpstack/fpstack/internal/flow"
	"github.com/fpstack/fpstack/internal/flow/x86"
	"github.com/fpstack/fpstack/regs"
)

var amd64 = x86.Model(regs.AMD64)

// executeX86 applies the first instruction of code, as package flow decodes it. That package's own
// analysis does not serve, since V8 nests frames in one routine and pops a varying number of arguments.
func executeX86(code []byte, s shape) (shape, transfer) {
	inst, ok := amd64.Decode(code, 0)
	if !ok {
		return s, transfer{}
	}
	t := transfer{size: int(inst.Len), continues: !inst.Ends()}
	switch inst.Control {
	case flow.Call:
		t.calls, s.register = true, regs.None
	case flow.Jump, flow.Branch, flow.BranchIfEqual, flow.BranchIfNotEqual:
		t.branches, t.distance = true, int(inst.Target)
	}
	sp, fp := regs.AMD64.SP, regs.AMD64.FP
	for _, m := range inst.Moves {
		switch {
		case m == flow.Move{Op: flow.Set, Reg: fp, Base: sp}:
			s = shape{frames: min(s.frames+1, 8), register: regs.None, slot: noSlot}
		case s.frames == 0:
			s = s.after(m)
		case m.Reg == fp && m.Op == flow.Load && len(inst.Moves) > 1: // pop or leave; the move of sp follows
			s.frames--
			if s.frames == 0 {
				s.slot = word
			}
		case m.Reg == fp && (m.Op == flow.Load || m.Op == flow.Set && m.Offset == 0): // a tail call's; sp is some way below the frame
			s.frames--
		}
	}
	if inst.Clobbers&(1<<sp) != 0 || s.slot < 0 {
		s.slot = noSlot
	}
	if inst.Clobbers&(1<<s.register) != 0 {
		s.register = regs.None
	}
	return s, t
}

// after follows the return address through a move in code that has no frame.
func (s shape) after(m flow.Move) shape {
	sp := regs.AMD64.SP
	atSlot := m.Base == sp && s.slot != noSlot && m.Offset == int64(s.slot)
	switch {
	case m.Op == flow.Compare:
	case m.Op == flow.Store && m.Base == sp && m.Reg == s.register && s.register != regs.None:
		s.slot = int32(m.Offset) // below sp only until the rest of a push
	case m.Op == flow.Store:
		if atSlot {
			s.slot = noSlot
		}
	case m.Reg == sp && m.Op == flow.Set && m.Base == sp:
		s = s.lowered(-m.Offset)
	case m.Reg == sp:
		s.slot = noSlot
	case m.Op == flow.Load && atSlot && m.Reg != regs.AMD64.PC: // the pc stands in for a move from memory to memory
		s.register = m.Reg
	case m.Reg == s.register:
		s.register = regs.None
	}
	return s
}

// lowered is the shape after sp has moved down. What is left below sp is lost.
func (s shape) lowered(by int64) shape {
	const maxSlot = 1 << 20
	if slot := int64(s.slot) + by; s.slot == noSlot || slot < 0 || slot > maxSlot {
		s.slot = noSlot
	} else {
		s.slot = int32(slot)
	}
	return s
}
