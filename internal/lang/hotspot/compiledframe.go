package hotspot

import "github.com/fpstack/fpstack/internal/flow"

// compiledFrame steps from a method that C1 or C2 has compiled.
func (w *walk) compiledFrame(f *frame) bool {
	b, n := f.blob, f.blob.nmethod
	inCall := false
	if !f.exact || n.isDeoptHandler(f.pc) {
		f.scope, inCall = b.scopeOfReturn(w.stack, f.pc, f.sp)
	}
	inHandlers := b.holds(n.exceptionHandler) && f.pc >= n.exceptionHandler
	if !inCall && !inHandlers {
		if f.pc >= n.stubs { // on the way from a call in this method to its callee
			return w.leaveStub(f, dispatchStub) && w.calledByJava()
		}
		f.scope = w.vm.scopeNear(b, f.pc)
	}
	f.site = w.vm.compiledSite(n, f.scope)
	if f.site != nil && !inCall && !f.exact && w.callee.blob == nil && !w.vm.debugNonSafepoints {
		f.site = w.vm.leafCallSite(f.site)
	}
	switch {
	case f.site == nil:
		f.site = unknownSite
		return false
	case inCall, f.pc == n.exceptionHandler, n.isDeoptHandler(f.pc):
		return w.leaveBySize(f, w.stack.Word, f.sp) && w.calledByJava()
	case inHandlers:
		return false
	}
	return w.leaveBetweenCalls(f) && w.calledByJava()
}

// leaveBetweenCalls steps from compiled code whose frame may be half made, half gone, or
// deeper than its size for a moment. It has just that size at every call with a pcDesc.
func (w *walk) leaveBetweenCalls(f *frame) bool {
	const budget = 400
	a, b := &w.ahead, f.blob
	returns := func() bool {
		// While the VM turns a method's entry into a jump out, that is a jump to itself.
		patched := a.inst.Control == flow.Jump && a.inst.Target == a.pc && a.pc < b.frameComplete
		return a.inst.Control == flow.Return || a.jumpsOut(b) || patched
	}
	// A run that comes to no such place may end anywhere, even in an epilogue. Most of it was in the whole frame.
	usualSP, lead := f.sp, 0
	stopped := a.run(b, w.stack, w.regs, budget, func() bool {
		if lead == 0 {
			usualSP = a.regs.SP()
		}
		if usualSP == a.regs.SP() {
			lead++
		} else {
			lead--
		}
		if a.inst.Control == flow.Call {
			_, atSafepoint := b.scopeAt(a.pc + uint64(a.inst.Len))
			return atSafepoint
		}
		return returns() || a.inst.Control == flow.IndirectJump // a switch
	})
	if !stopped {
		return w.leaveBySize(f, a.load, usualSP)
	}
	if returns() {
		pc, sp, ok := a.returnAddress()
		return ok && w.leaveAhead(f, pc, sp)
	}
	return w.leaveBySize(f, a.load, a.regs.SP())
}
