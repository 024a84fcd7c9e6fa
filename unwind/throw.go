package unwind

import "github.com/fpstack/fpstack/regs"

// A throw ends in a function of libgcc's that writes the catcher's registers, and last
// its return address, over those that it has itself saved; then it restores them and
// jumps. Meanwhile its CFI leads to a mixture of two stacks.

// endsThrow reports whether a function that can end a throw may be doing so at vaddr.
// With a link register, its jump is a return like any other, and nothing tells.
func (m *module) endsThrow(vaddr uint64) bool {
	return m.arch.Link != regs.None || m.analyser().MustJump(vaddr)
}

// calls reports whether the call before one site is seen to lead to the function of another.
func (w *Walker) calls(caller, callee *site) (seen bool) {
	if caller.image == nil {
		return false
	}
	guard(func() {
		target, word := caller.module.analyser().Callee(caller.pc - caller.image.Bias)
		target, word = target+caller.image.Bias, word+caller.image.Bias
		if word != caller.image.Bias {
			if bound := w.readLive(word, word+uint64(w.arch.WordSize)); len(bound) == w.arch.WordSize {
				target = w.arch.Word(bound)
			}
		}
		fde, ok := callee.module.findFDE(callee.pc - callee.image.Bias)
		seen = ok && target == fde.Start+callee.image.Bias
	})
	return seen
}
