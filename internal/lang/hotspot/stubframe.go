package hotspot

import (
	"strings"

	"github.com/fpstack/fpstack/internal/flow"
	"github.com/fpstack/fpstack/unwind"
)

// stubFrame steps from a native method's wrapper, or from code that is no method at all.
func (w *walk) stubFrame(f *frame) bool {
	b := f.blob
	if b.kind == nativeWrapper {
		f.site = w.vm.compiledSite(b.nmethod, noScope)
	}
	var ok bool
	switch {
	case b.frameSize > 0 && w.isAnchored(f):
		ok = w.leaveBySize(f, w.stack.Word, w.anchor.sp)
	case b.kind == nativeWrapper && w.callee.site != nil: // enterSpecial
		ok = w.leaveBySize(f, w.stack.Word, f.sp)
	case strings.Contains(b.name, "handle_exception_from_callee"):
		ok = w.leaveHandlerSearch(f)
	case b.kind != deoptimizationBlob:
		ok = w.leaveStub(f, b.kind)
	}
	if b.kind == deoptimizationBlob && ok && w.vm.usesFramePointer(w.regs.PC()) {
		return false // the interpreted frames are laid out, but not yet filled in
	}
	return ok && (b.kind == plainStub || w.calledByJava())
}

// leaveHandlerSearch steps from C1's stub that puts the thrower's pc in its return address, and then the handler's.
func (w *walk) leaveHandlerSearch(f *frame) bool {
	const budget = 100
	a := &w.ahead
	if !a.run(f.blob, w.stack, w.regs, budget, func() bool { return a.inst.Control == flow.Call || a.restoresFP() }) {
		return w.leaveStub(f, plainStub)
	}
	fp, ok := a.regs.Get(a.regs.Arch.FP)
	return ok && w.leaveByRecord(f, a.load, fp, fp+2*word)
}

func (w *walk) leaveStub(f *frame, kind blobKind) bool {
	const budget = 20_000 // some ciphers are unrolled into thousands of instructions
	a, b := &w.ahead, f.blob
	dispatches := kind == dispatchStub || kind == adapter
	stopped := a.run(b, w.stack, w.regs, budget, func() bool {
		if a.jumpsOut(b) { // C1's stubs keep their frames when they pass on an exception
			return a.restoredFP || b.frameSize == 0 || dispatches
		}
		if a.inst.Control == flow.Return {
			return true
		}
		_, throws := a.throwingPC()
		return throws || dispatches && a.inst.Control == flow.IndirectJump
	})
	if !stopped {
		return false
	}
	if pc, throws := a.throwingPC(); throws && !dispatches {
		return w.leaveAhead(f, pc, a.regs.SP())
	}
	toInterpreter := kind == adapter && a.inst.Control == flow.IndirectJump && !a.jumpsOut(b)
	pc, sp, ok := a.returnAddress()
	if senderSP, known := a.regs.Get(w.vm.machine.senderSP); toInterpreter && known {
		sp = senderSP
	} else if toInterpreter {
		sp = fakeSP
	}
	if _, hasFP := w.regs.Get(w.regs.Arch.FP); !ok && !hasFP {
		return w.fail(unwind.NeedsRegister, f.pc)
	}
	return ok && w.leaveAhead(f, pc, sp)
}
