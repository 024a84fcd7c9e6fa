package php

import (
	"github.com/fpstack/fpstack/internal/flow"
	"github.com/fpstack/fpstack/internal/flow/models"
	"github.com/fpstack/fpstack/regs"
	"github.com/fpstack/fpstack/unwind"
	"github.com/fpstack/fpstack/vmem"
)

// isJIT reports whether addr is in the code of OPcache's JIT, which is the end of its shared memory.
func (r *runtime) isJIT(addr uint64) bool {
	m := r.process.Space.Map().Find(addr)
	return m != nil && m.Perm&vmem.Shared != 0 && m.Perm&vmem.Exec != 0
}

// Stepper implements [lang.Runtime].
func (r *runtime) Stepper() unwind.Stepper { return &r.stepper }

// A stepper leaves the JIT's code as it would leave execute_ex, whose frame that code runs in.
// It also notes the frame and the instruction that the innermost loop has in its registers.
type stepper struct {
	*runtime
	walker *unwind.Walker

	inLoop        bool   // the walk has come to a loop
	frame, opline uint64 // each is 0 if it is not known
}

// agrees reports whether the last walk leaves it possible that the innermost call is at an instruction.
func (s *stepper) agrees(opline uint64) bool { return s.opline == 0 || s.opline == opline }

// Step implements [unwind.Stepper].
func (s *stepper) Step(c *unwind.Cursor) unwind.Verdict {
	frame, set := c.Frame(), c.Regs()
	frameRegister, oplineRegister := vmRegisters(set.Arch)
	if c.Depth() == 0 {
		s.inLoop, s.frame, s.opline = false, 0, 0
	}
	if frame.Image == s.image && s.natives.hybrid && !s.inLoop && s.natives.inLoop(frame.Address()-s.image.Bias) {
		s.inLoop = true
		s.opline = valueOf(set, oplineRegister)
	}
	switch {
	case frame.Image != nil:
		return unwind.NotMine
	case !s.isJIT(frame.Address()):
		return s.leavePattern(c)
	case !s.natives.hybrid:
		return unwind.NotMine // the JIT's code is then called as functions are
	}
	if !s.inLoop {
		s.inLoop, s.frame = true, valueOf(set, frameRegister)
	}
	return s.leaveLoop(c)
}

func (s *stepper) leaveLoop(c *unwind.Cursor) unwind.Verdict {
	frame, set := c.Frame(), *c.Regs()
	extra, returns := s.extraStack(frame.PC)
	if returns {
		return unwind.NotMine
	}
	if s.walker == nil {
		s.walker = unwind.NewCache().NewWalker(s.process.Space, unwind.Options{Method: unwind.CFIOnly})
	}
	set.Put(set.Arch.PC, s.natives.dispatch+s.image.Bias)
	set.Put(set.Arch.SP, frame.SP+extra)
	s.walker.Start(&set, c.Memory())
	s.walker.Next() // execute_ex itself
	if !s.walker.Next() {
		return c.End(s.walker.End())
	}
	*c.Regs() = *s.walker.Regs()
	return c.Return(s.walker.Frame().PC, s.walker.Frame().SP)
}

func valueOf(set *regs.Set, register regs.Reg) uint64 {
	if value, known := set.Get(register); known {
		return value
	}
	return 0
}

// extraStack returns how much the code at pc has put on the stack, as it does in leaving a trace. It takes
// that off before it jumps to a handler. returns says that the code is instead a routine that was called.
func (s *stepper) extraStack(pc uint64) (size uint64, returns bool) {
	const maxInstructions, longestInstruction = 96, 16
	model, memory := models.For(s.process.Arch), s.reader.memory
	sp := s.process.Arch.SP
	var moved int64
	for range maxInstructions {
		code, _ := memory.View(pc, longestInstruction)
		inst, ok := model.Decode(code.Data, pc)
		if !ok || inst.Control == flow.Trap {
			break
		}
		if inst.Control == flow.Return {
			return 0, true
		}
		for _, m := range inst.Moves {
			if m.Op == flow.Set && m.Reg == sp && m.Base == sp {
				moved += m.Offset
			}
		}
		pc += uint64(inst.Len)
		if inst.Control == flow.Jump {
			pc = inst.Target
		}
		if inst.Control == flow.IndirectJump || moved > 0 && inst.Control != flow.Next || !s.isJIT(pc) {
			break
		}
	}
	return uint64(max(moved, 0)), false
}
