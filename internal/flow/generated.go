package flow

import "slices"

// Generated is a stretch of generated code, taken for one function. It implements [Code].
type Generated struct {
	Start uint64
	Code  []byte
	Entry uint64 // where the function is called; zero if unknown
}

// Bytes implements [Code].
func (g *Generated) Bytes(addr uint64) []byte {
	return g.Code[min(addr-g.Start, uint64(len(g.Code))):]
}

// Span implements [Code].
func (g *Generated) Span() (start, end uint64) { return g.Start, g.Start + uint64(len(g.Code)) }

// Function implements [Code].
func (g *Generated) Function(uint64) Extent {
	start, end := g.Span()
	return Extent{Start: start, End: end, Known: true, Entry: g.Entry}
}

// Import implements [Code].
func (*Generated) Import(uint64) string { return "" }

// GOT implements [Code].
func (*Generated) GOT() uint64 { return 0 }

// UsesFramePointer reports whether the code from pc on soon addresses its frame, or takes it
// down, through the frame pointer. It costs far less than to follow the code to its returns.
func UsesFramePointer(model *Model, code func(addr uint64) []byte, pc uint64) bool {
	const maxInstructions = 256
	fp := model.Arch.FP
	seen := map[uint64]bool{}
	for queue := []uint64{pc}; len(queue) > 0 && len(seen) < maxInstructions; queue = queue[1:] {
		addr := queue[0]
		if seen[addr] {
			continue
		}
		seen[addr] = true
		inst, ok := model.Decode(code(addr), addr)
		changesFP := inst.Clobbers&(1<<fp) != 0
		for _, m := range inst.Moves {
			if m.Base == fp && (m.Op == Load || m.Op == Store || m.Op == Set && m.Reg == model.Arch.SP) {
				return true
			}
			changesFP = changesFP || m.Reg == fp && m.Op != Store && m.Op != Compare
		}
		if !ok || changesFP {
			continue
		}
		if !inst.Ends() {
			queue = append(queue, addr+uint64(inst.Len))
		}
		if inst.Target != 0 && inst.Control != Call {
			queue = append(queue, inst.Target)
		}
	}
	return false
}

// A FramePointer is one that a function has set up.
type FramePointer struct {
	AboveSP int64
	Sized   bool // AboveSP is known; not so after alloca
}

// FramePointerAt returns the frame pointer at pc, if code that sets one up leads there. The nearest such code may
// be another function's, which ends in a call that does not return or in a computed jump; then AboveSP will not fit the thread.
func (a *Analyser) FramePointerAt(pc uint64, exact bool) (FramePointer, bool) {
	const mostTried = 4
	start, _ := a.code.Span()
	sp, fp, step := a.arch.SP, a.arch.FP, uint64(a.model.MinLen)
	// Data may lie among the instructions, so each possible start is tried.
	for addr, tried := pc, 0; addr >= start+step && tried < mostTried; {
		addr -= step
		inst, _ := a.model.Decode(a.code.Bytes(addr), addr)
		if !slices.ContainsFunc(inst.Moves, func(m Move) bool { return m.Op == Set && m.Reg == fp && m.Base == sp }) {
			continue
		}
		tried++
		a.budget = maxSteps / 16
		r := a.newRun()
		r.explore(addr, initialState(a.arch))
		a.budget = maxSteps / 16
		s, reached := r.stateAt(pc, exact), true
		if s == nil {
			s, reached = r.dispatchInFrame(), false
		}
		if s == nil || s.regs[fp].origin != initialValue(sp).origin {
			continue
		}
		if sized := s.regs[sp].origin == s.regs[fp].origin; sized || reached {
			return FramePointer{s.regs[fp].offset - s.regs[sp].offset, sized}, true
		}
	}
	return FramePointer{}, false
}

// dispatchInFrame returns the state at the computed jumps that keep the frame pointer, or nil.
func (r *run) dispatchInFrame() (all *state) {
	for _, s := range r.switches {
		if s.regs[r.arch.FP].origin == initialValue(r.arch.SP).origin {
			all = merged(all, s)
		}
	}
	return all
}
