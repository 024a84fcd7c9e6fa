package unwind

import (
	"slices"

	"github.com/fpstack/fpstack/regs"
	"github.com/fpstack/fpstack/unwind/internal/flow"
)

// A throw ends in a function of libgcc's that writes the catcher's registers, and last
// its return address, over those that it has itself saved; then it restores them and
// jumps. Meanwhile its CFI leads to a mixture of two stacks.

// endsThrow reports whether a function that can end a throw may be doing so at vaddr.
// With a link register, its jump is a return like any other, and nothing tells.
func (m *module) endsThrow(vaddr uint64) bool {
	return m.arch.Link != regs.None || m.analyser().MustJump(vaddr)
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
		if seen = target == start; seen {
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
