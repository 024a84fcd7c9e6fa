package unwind

import (
	"slices"

	"github.com/fpstack/fpstack/internal/flow"
	"github.com/fpstack/fpstack/regs"
)

// A throw ends in a function of libgcc's that writes the catcher's registers, and last
// its return address, over those that it has itself saved; then it restores them and
// jumps. Meanwhile its CFI leads to a mixture of two stacks.

// A throwStage is how far such a function has come.
type throwStage uint8

const (
	notThrowing throwStage = iota
	overwriting            // its own frame may hold the catcher's registers
	jumping                // it may also have put the landing pad over a return address further out
)

// throwStage is for a function that can end a throw. With a link register, its
// jump is a return like any other, and nothing tells the stages apart.
func (m *module) throwStage(at framePC) throwStage {
	if m.arch.Link != regs.None {
		return overwriting
	}
	switch must, straight := m.analyser().MustJump(at.pc); {
	case !must:
		return notThrowing
	case straight && at.exact:
		return jumping
	}
	return overwriting
}

// thrower returns the true caller of an overwriting frame, given what is now in the place of
// its return address. If it cannot, it sets the end.
func (w *Walker) thrower(pc, cfa uint64) *site {
	if caller := w.returnSite(pc, false); caller != nil && w.calls(caller, w.site) {
		return caller
	}
	// The frame holds libgcc's description of it, in which the return address follows the CFA.
	// Earlier throws may have left theirs, so all must agree.
	const largestFrame = 16 << 10
	var found *site
	size := uint64(w.arch.WordSize)
	for at := w.frame.SP; at+2*size <= cfa && cfa-at < largestFrame; at += size {
		word, ok := w.word(at)
		if !ok {
			return nil
		}
		if word != cfa {
			continue
		}
		pc, ok = w.word(at + size)
		if !ok {
			return nil
		}
		if caller := w.returnSite(pc, false); caller != nil && found != nil && caller.pc != found.pc {
			found = nil
			break
		} else if caller != nil {
			found = caller
		}
	}
	if found != nil && w.calls(found, w.site) {
		return found
	}
	w.stop(NoUnwindInfo, w.frame.PC)
	return nil
}

// leaveForCatcher steps to the landing pad, which the CFI describes once the last of the
// catcher's registers, its frame pointer, is in place.
func (w *Walker) leaveForCatcher(r *rule) Verdict {
	if r.keep&(1<<w.arch.FP) == 0 || r.cfa.Base == w.arch.FP {
		return w.stop(NoUnwindInfo, w.frame.PC)
	}
	cfa, ok := w.frameAddress(r)
	if !ok {
		return ended
	}
	pc, ok := w.evaluate(&r.returnAddress, cfa)
	if !ok {
		return ended
	}
	w.regs.Keep(w.arch.CalleeSaved | 1<<regs.ThreadPointer)
	return w.jump(pc, cfa, true, ViaCFI)
}

// calls reports whether the call before one site is seen to lead to the function of
// another: directly or, as for Rust's panics, through one tail call.
func (w *Walker) calls(caller, callee *site) (seen bool) {
	if caller.image == nil {
		return false
	}
	guard(func() {
		fde, _ := callee.module.findFDE(callee.pc - callee.image.Bias)
		start := fde.Start + callee.image.Bias
		target := w.locate(caller.module.analyser().Callee(caller.pc-caller.image.Bias), caller)
		seen = target == start
		if seen {
			return
		}
		if between := w.siteAt(target, true); between.image != nil {
			seen = slices.ContainsFunc(between.module.analyser().TailCalls(target-between.image.Bias), func(d flow.Destination) bool {
				return w.locate(d, between) == start
			})
		}
	})
	return seen
}

// locate returns the address that an instruction near a site leads to, or zero.
func (w *Walker) locate(d flow.Destination, near *site) uint64 {
	if d.Addr == 0 {
		return 0
	}
	addr := d.Addr + near.image.Bias
	if !d.Indirect {
		return addr
	}
	if word := w.readLive(addr, addr+uint64(w.arch.WordSize)); len(word) == w.arch.WordSize {
		return w.arch.Word(word)
	}
	return 0
}
