package hotspot

import (
	"strings"

	"github.com/fpstack/fpstack/internal/lang"
	"github.com/fpstack/fpstack/internal/remote"
	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/regs"
	"github.com/fpstack/fpstack/unwind"
)

// A frame is a physical frame of generated code.
type frame struct {
	pc, sp, fp uint64
	exact      bool      // pc is no return address
	blob       *codeBlob // nil if pc is in none
	scope      uint32    // in a compiled method
	// site is the Java calls that it stands for. A stub has none, nor has a method that has left its frame.
	site *lang.Site
}

// unknownSite stands for Java code whose name cannot be proved.
var unknownSite = &lang.Site{Calls: []stack.Frame{{Lang: stack.Java}}}

// A walk finds the senders of one thread's generated frames, innermost first.
type walk struct {
	vm     *vm
	stack  remote.Reader
	thread *javaThread // nil if it is not known
	// anchor is where the thread last left Java code, of those places that the walk has yet to pass.
	anchor javaFrameAnchor
	// callee is the frame before, if that was of generated code too.
	callee frame
	// frozen is the frames of a virtual thread that the last step found in the heap.
	frozen []frame
	// yielding is the innermost Java frame of a thread that may be freezing it.
	yielding *lang.Site
	pastTop  bool
	// again says that another capture may do better.
	again bool

	regs  *regs.Set // of the frame; a step turns them into its sender's
	end   unwind.End
	ahead lookahead
}

func (w *walk) start(v *vm, stack remote.Reader, thread *javaThread) {
	w.vm, w.stack, w.thread, w.ahead.vm = v, stack, thread, v
	w.anchor, w.callee, w.yielding, w.pastTop, w.again = javaFrameAnchor{}, frame{}, nil, false, false
	if thread != nil {
		w.anchor = thread.anchor
	}
}

// step describes the frame that the registers are of, and turns them into those of its sender. If it cannot, w.end says why.
func (w *walk) step(registers *regs.Set, exact bool) (f frame, ok bool) {
	f = frame{pc: registers.PC(), sp: registers.SP(), exact: exact}
	f.fp, _ = registers.Get(registers.Arch.FP)
	f.blob = w.vm.findBlob(f.pc)
	w.regs, w.frozen, w.end = registers, nil, unwind.End{Reason: unwind.NoUnwindInfo, Addr: f.pc}
	switch {
	case f.blob == nil:
		f.site = unknownSite
	case f.pc == w.vm.callStubReturn:
		ok = w.entryFrame(&f)
	case f.blob.kind == interpreterBlob:
		ok = w.interpretedFrame(&f)
	case f.blob.kind == compiledMethod:
		ok = w.compiledFrame(&f)
	case f.blob.kind == continuationStubs:
		ok = w.continuationFrame(&f)
	default:
		ok = w.stubFrame(&f)
	}
	w.noteYielding(&f)
	w.callee = f
	return f, ok
}

func (w *walk) fail(reason unwind.Reason, addr uint64) bool {
	w.end = unwind.End{Reason: reason, Addr: addr}
	return false
}

// A loader reads a word of the stack: as it was captured, or as a lookahead has left it.
type loader func(addr uint64) (uint64, bool)

// word reads a slot that the walk cannot do without.
func (w *walk) word(load loader, addr uint64) (uint64, bool) {
	value, ok := load(addr)
	if _, copied := w.stack.Word(addr); !ok && !copied && addr < fakeSP {
		return 0, w.fail(unwind.NotCopied, addr)
	}
	return value, ok
}

// isAnchored reports whether f is the frame from which the thread left Java code.
func (w *walk) isAnchored(f *frame) bool {
	const mostPushed = 4096 // a few slow paths save registers after they have set the anchor
	return !f.exact && w.callee.blob == nil && w.anchor.sp-f.sp < mostPushed && (w.anchor.pc == 0 || f.blob.holds(w.anchor.pc))
}

// isCallSite reports whether a Java method can return to pc.
func (v *vm) isCallSite(pc uint64) bool {
	b := v.findBlob(pc)
	if b == nil {
		return false
	}
	switch b.kind {
	case interpreterBlob:
		return b.codeletAt(pc) == returnEntry
	case compiledMethod:
		_, ok := b.scopeAt(pc)
		return ok || b.nmethod.isDeoptHandler(pc)
	case nativeWrapper, continuationStubs: // enterSpecial, and the return barrier
		return true
	}
	return pc == v.callStubReturn || isUpcallStub(b)
}

// isUpcallStub reports whether a blob is one through which java.lang.foreign lets C call Java.
func isUpcallStub(b *codeBlob) bool { return strings.HasPrefix(b.name, "upcall") }

// usesFramePointer reports whether the frame at a return address is found without its stack pointer.
func (v *vm) usesFramePointer(pc uint64) bool {
	b := v.findBlob(pc)
	return pc == v.callStubReturn || b != nil && b.kind == interpreterBlob
}

// leave makes the registers those of f's sender, but for the pc and the stack pointer.
func (w *walk) leave(f *frame, pc, sp uint64) bool {
	if sp >= fakeSP || sp < f.sp {
		if !w.vm.usesFramePointer(pc) {
			return false
		}
		sp = f.sp
	}
	w.regs.Put(w.regs.Arch.PC, pc)
	w.regs.Put(w.regs.Arch.SP, sp)
	return true
}

// leaveByRecord steps through a saved frame pointer and the return address above it.
func (w *walk) leaveByRecord(f *frame, load loader, record, senderSP uint64) bool {
	pc, ok := w.word(load, record+word)
	if !ok {
		return false
	}
	w.regs.Keep(1 << regs.ThreadPointer)
	if fp, ok := load(record); ok {
		w.regs.Put(w.regs.Arch.FP, fp)
	}
	return w.leave(f, pc, senderSP)
}

// leaveBySize steps from a frame that is complete at sp.
func (w *walk) leaveBySize(f *frame, load loader, sp uint64) bool {
	senderSP := sp + f.blob.frameSize
	return sp < fakeSP && w.leaveByRecord(f, load, senderSP-2*word, senderSP)
}

// leaveAhead steps to where a lookahead has found that the code goes.
func (w *walk) leaveAhead(f *frame, pc, sp uint64) bool {
	*w.regs = w.ahead.regs
	w.regs.Keep(w.regs.Arch.CalleeSaved | 1<<regs.ThreadPointer)
	return w.leave(f, pc, sp)
}

// calledByJava checks the sender that a step has found for a Java method.
func (w *walk) calledByJava() bool {
	return w.vm.isCallSite(w.regs.PC()) || w.fail(unwind.BadReturn, w.regs.PC())
}

// framePointer returns that of a frame which is known to have one.
func (w *walk) framePointer(f *frame) (uint64, bool) {
	fp, ok := w.regs.Get(w.regs.Arch.FP)
	if w.isAnchored(f) && w.anchor.fp != 0 {
		fp, ok = w.anchor.fp, true
	}
	switch {
	case !ok:
		return 0, w.fail(unwind.NeedsRegister, f.pc)
	case fp%word != 0 || fp < f.sp || w.thread != nil && fp >= w.thread.stackBase:
		return 0, w.fail(unwind.BadFramePointer, fp)
	}
	return fp, true
}

// entryFrame steps from the call stub, through which the VM calls Java.
func (w *walk) entryFrame(f *frame) bool {
	fp, ok := w.framePointer(f)
	if !ok {
		return false
	}
	w.anchor = w.vm.outerAnchor(w.stack, fp)
	return w.leaveByRecord(f, w.stack.Word, fp, fp+2*word)
}
