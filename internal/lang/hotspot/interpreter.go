package hotspot

import (
	"cmp"
	"slices"
	"strings"

	"github.com/fpstack/fpstack/internal/flow"
	"github.com/fpstack/fpstack/internal/lang"
	"github.com/fpstack/fpstack/regs"
)

// The interpreter is generated as the VM starts: a StubQueue of InterpreterCodelets, one for each
// bytecode and each kind of entry. All its frames have a frame pointer, with the Method just below.
type interpreterLayout struct {
	code, callStubReturn field // static
	buffer, end          field // of the StubQueue
	size, description    field // of an InterpreterCodelet
}

func (l *interpreterLayout) read(v *vmStructs) {
	l.code, l.callStubReturn = v.field("AbstractInterpreter::_code"), v.field("StubRoutines::_call_stub_return_address")
	l.buffer, l.end = v.field("StubQueue::_stub_buffer"), v.field("StubQueue::_queue_end")
	l.size, l.description = v.field("InterpreterCodelet::_size"), v.field("InterpreterCodelet::_description")
}

// A codeletKind says whether the frame pointer can be believed in a part of the interpreter.
type codeletKind uint8

const (
	plainBytecode codeletKind = iota
	invokeBytecode
	returnEntry // where a call comes back to
	methodEntry // makes the frame; that of a native method also takes it down
	// framelessEntry does the work of a small method, such as Math.sin, with no frame.
	framelessEntry
	returnBytecode
	// exceptionHandling takes down the frame, and then calls the VM.
	exceptionHandling
)

type codelet struct {
	start uint64
	kind  codeletKind
}

func codeletKindOf(description string) codeletKind {
	has := func(part string) bool { return strings.Contains(description, part) }
	switch {
	case has("return entry"), has("deoptimization entry"):
		return returnEntry
	case has("method entry") && (has("zerolocals") || has("native")):
		return methodEntry
	case has("method entry"):
		return framelessEntry
	case has("exception handling"), has("earlyret"):
		return exceptionHandling
	case has("invoke"):
		return invokeBytecode
	case has("return"):
		return returnBytecode
	}
	return plainBytecode
}

func (v *vm) readCodelets() (codelets []codelet) {
	const most = 1 << 12 // there are some 280
	l := &v.layout.interpreter
	queue, hasQueue := v.static(l.code)
	start, hasStart := l.buffer.read(v.now, queue)
	length, hasLength := l.end.read(v.now, queue)
	if !hasQueue || !hasStart || !hasLength {
		return nil
	}
	for at := start; at < start+length && len(codelets) < most; {
		size, hasSize := l.size.read(v.memory.Reader, at)
		description, hasDescription := l.description.read(v.memory.Reader, at)
		if !hasSize || !hasDescription || size == 0 {
			break
		}
		codelets = append(codelets, codelet{at, codeletKindOf(literal(v.libjvm, description))})
		at += size
	}
	return codelets
}

func (b *codeBlob) codeletAt(pc uint64) codeletKind {
	after, _ := slices.BinarySearchFunc(b.codelets, pc+1, func(c codelet, pc uint64) int { return cmp.Compare(c.start, pc) })
	if after == 0 {
		return plainBytecode
	}
	return b.codelets[after-1].kind
}

func (w *walk) interpretedFrame(f *frame) bool {
	kind := f.blob.codeletAt(f.pc)
	f.site = unknownSite
	if kind == framelessEntry || kind == exceptionHandling && !w.isAnchored(f) || f.exact && (kind == methodEntry || kind == returnBytecode) {
		return w.interpreterEdge(f, kind)
	}
	fp, ok := w.framePointer(f)
	return ok && w.completeInterpretedFrame(f, kind, w.stack.Word, fp)
}

// interpreterEdge steps from where the frame may be yet to be made, or already gone.
func (w *walk) interpreterEdge(f *frame, kind codeletKind) bool {
	const budget = 2000
	a, arch := &w.ahead, w.regs.Arch
	if !a.run(f.blob, w.stack, w.regs, budget, func() bool {
		return a.inst.Control == flow.Return || a.inst.Control == flow.IndirectJump || a.jumpsOut(f.blob) ||
			kind != framelessEntry && a.restoresFP()
	}) {
		return false
	}
	if pc, sp, left := w.interpreterExit(f.blob); left {
		f.site = nil
		// The interpreter also calls pieces of itself.
		return w.leaveAhead(f, pc, sp) && (f.blob.holds(pc) || w.calledByJava())
	}
	// The run has come to the next bytecode, or is about to take the frame down. In both places that is complete.
	fp, ok := a.regs.Get(arch.FP)
	return ok && w.completeInterpretedFrame(f, kind, a.load, fp)
}

// interpreterExit reports whether a lookahead has come to the way back to the sender, and where that leads.
func (w *walk) interpreterExit(b *codeBlob) (pc, sp uint64, ok bool) {
	a := &w.ahead
	if a.inst.Control == flow.Return || a.jumpsOut(b) {
		return a.returnAddress()
	}
	pc, ok = a.jumpTarget() // x86 pops the return address, and jumps to it
	if !ok || !w.vm.isCallSite(pc) {
		pc, ok = a.throwingPC()
	}
	return pc, a.regs.SP(), ok
}

func (w *walk) completeInterpretedFrame(f *frame, kind codeletKind, load loader, fp uint64) bool {
	senderSP, hasSender := w.word(load, fp-senderSPSlot)
	addr, hasMethod := w.word(load, fp-methodSlot)
	if !hasSender || !hasMethod {
		return false
	}
	// Only a frame that is in a call has a last sp. Anywhere else this is an older frame, which the register still points to.
	if lastSP, ok := load(fp - lastSPSlot); ok && lastSP != 0 && kind != returnEntry && kind != invokeBytecode && !w.isAnchored(f) {
		return false
	}
	m := w.vm.method(addr)
	if m == nil {
		return false
	}
	bcp, ok := load(fp - w.vm.machine.bcpSlot)
	if !ok || kind == methodEntry {
		bcp = m.code
	}
	if current, ok := w.regs.Get(w.vm.machine.bcp); ok && kind != returnEntry && !w.isAnchored(f) {
		if _, within := m.bci(current); within {
			bcp = current
		}
	}
	f.fp, f.site = fp, w.vm.interpretedSite(m, bcp)
	if pc, ok := load(fp + word); ok && w.vm.usesFramePointer(pc) {
		senderSP = fp + 2*word // on arm64 the slot may point below this frame
	}
	return w.leaveByRecord(f, load, fp, senderSP) && w.calledByJava()
}

func (v *vm) interpretedSite(m *method, bcp uint64) *lang.Site {
	bci, ok := m.bci(bcp)
	switch {
	case ok:
	case v.layout.jdk == 8 && bcp < m.codeSize: // it puts the index there for the time of a collection
		bci = int(bcp)
	default:
		bci = noBCI
	}
	if m.sites[bci] == nil {
		if m.sites == nil {
			m.sites = map[int]*lang.Site{}
		}
		m.sites[bci] = v.site(m.call(bci))
	}
	return m.sites[bci]
}

// frameRegisters returns the registers that a step needs.
func frameRegisters(arch *regs.Arch, pc, sp, fp uint64) *regs.Set {
	r := &regs.Set{Arch: arch}
	r.Put(arch.PC, pc)
	r.Put(arch.SP, sp)
	r.Put(arch.FP, fp)
	return r
}
