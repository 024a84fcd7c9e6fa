package flow

import (
	"iter"
	"slices"

	"github.com/fpstack/fpstack/regs"
)

// How far the search for a function's entry goes around the pc.
const (
	nearBefore = 1 << 10
	farBefore  = 32 << 10
	after      = 1 << 10
)

// likelyEntries yields, in code that has no symbols, the blocks up to addr that
// nothing leads to and that behave as a function's entry does, nearest first.
func (a *Analyser) likelyEntries(gap Extent, addr uint64) iter.Seq[uint64] {
	return func(yield func(uint64) bool) {
		tried, near := addr+1, addr&^(nearBefore-1) // rounded, so that neighbours share a search
		for _, reach := range [...]uint64{nearBefore, 4 * nearBefore, farBefore} {
			stretch := Extent{Start: max(gap.Start, near-min(near, reach)), End: min(gap.End, near+nearBefore+after)}
			blocks, ok := a.unreached[stretch]
			if !ok {
				blocks = a.unreachedBlocks(stretch.Start, stretch.End, stretch.Start == gap.Start)
				if a.budget > 0 {
					a.unreached[stretch] = blocks
				}
			}
			for _, block := range slices.Backward(blocks) {
				if block >= tried {
					continue
				}
				tried = block
				if a.budget <= 0 || a.isEntry(block) && !yield(block) {
					return
				}
			}
		}
	}
}

// isEntry reports whether a block that nothing falls into begins with an empty frame.
func (a *Analyser) isEntry(block uint64) bool {
	is, known := a.entries[block]
	if !known && a.depth < maxCalleeDepth {
		a.entries[block] = false // for recursion
		a.depth++
		_, is = a.stub(block)
		if !is {
			is = a.isCalled(block) || a.actsAsEntry(block)
		}
		a.depth--
		a.entries[block] = is
		if a.budget <= 0 {
			delete(a.entries, block)
		}
	}
	return is
}

func (a *Analyser) actsAsEntry(block uint64) bool {
	// Most blocks fail within their first instructions, which saves a run through the rest of their function.
	const quickCheck = 100
	r := a.newRun()
	r.reach(block, initialState(a.arch))
	for len(r.queue) > 0 && len(r.seen) < quickCheck && a.budget > 0 {
		r.followNext()
	}
	if len(r.clashes) == 0 && (!r.balanced() || !r.callsAreSound() && !a.isPointedTo(block)) {
		return false
	}
	r = a.runDirect(block)
	return r != nil && (r.beganAtEntry() || r.keepsRegisters() && a.isPointedTo(block))
}

// beganAtEntry reports whether a run has shown that it began with an empty frame. A return
// shows it. So does a call on an aligned stack: at an entry the stack is out of alignment,
// or the return address is in a register, and only a prologue changes that.
func (r *run) beganAtEntry() bool {
	if !r.callsAreSound() {
		return false
	}
	for _, s := range r.called {
		if s.regs[r.arch.SP].origin == initialValue(r.arch.SP).origin && r.mayCall(s) {
			return true
		}
	}
	// A function may align the stack by force, but then it keeps the old sp in its frame pointer.
	for _, s := range r.called {
		if saved, _ := s.slot(s.regs[r.arch.FP]); saved == initialValue(r.arch.FP) {
			return true
		}
	}
	return len(r.exits) > 0
}

// keepsRegisters reports whether each indirect jump leaves the callee-saved registers as a tail call must.
func (r *run) keepsRegisters() bool {
	for _, s := range r.switches {
		for reg := range regs.Reg(len(r.arch.Names)) {
			if r.isEmpty(s) && r.arch.CalleeSaved&(1<<reg) != 0 && s.regs[reg] != initialValue(reg) {
				return false
			}
		}
	}
	return true
}

// unreachedBlocks returns the blocks between start and end that no instruction there
// falls or jumps into: entries, and the cases of switches.
func (a *Analyser) unreachedBlocks(start, end uint64, atBoundary bool) (blocks []uint64) {
	// Decoding from an arbitrary byte reaches a true instruction boundary within this many.
	const settled = 64
	targets, unreached := map[uint64]bool{}, atBoundary
	for addr := start + -start%uint64(a.model.MinLen); addr < end && a.budget > 0; a.budget-- {
		inst := a.decode(addr)
		if inst == nil {
			addr, unreached = addr+uint64(a.model.MinLen), false
			continue
		}
		if inst.Control != Padding {
			if unreached && (atBoundary || addr-start >= settled) {
				blocks = append(blocks, addr)
			}
			unreached = inst.Ends() || inst.Control == Call && a.afterCall(inst, addr).returns == never
		}
		// An unconditional jump may be a tail call.
		if inst.Control != Call && inst.Control != Jump {
			targets[inst.Target] = true
		}
		addr += uint64(inst.Len)
	}
	return slices.DeleteFunc(blocks, func(addr uint64) bool { return targets[addr] && addr != start })
}
