package unwind

import (
	"github.com/fpstack/fpstack/internal/flow"
	"github.com/fpstack/fpstack/internal/stub"
	"github.com/fpstack/fpstack/regs"
)

// leaveSignalFrame steps from a signal trampoline to the frame that was interrupted.
func (w *Walker) leaveSignalFrame(t *trampoline) Verdict {
	if w.looseSP {
		return w.stop(NoUnwindInfo, w.frame.PC)
	}
	saved := w.regs
	for i, reg := range t.order {
		value, ok := w.word(w.frame.SP + t.offset + uint64(i*w.arch.WordSize))
		if !ok {
			return ended
		}
		saved.Put(reg, value)
	}
	w.regs, w.uncopied.mask = saved, 0
	w.leaveStub()
	return w.jump(w.regs.PC(), w.regs.SP(), true, ViaSignal)
}

// leaveStub puts a thread that is finishing a transfer for a tracer back in its own system call.
func (w *Walker) leaveStub() { stub.Leave(&w.regs, w.memory.frozen, w.space.Target().Memory) }

// followFramePointer steps through the frame record. A runtime may vouch for
// return addresses that its own code has made without a call.
func (w *Walker) followFramePointer(trusted bool) Verdict {
	fp, ok := w.register(w.arch.FP)
	if !ok {
		return ended
	}
	record := &w.abi.record
	at, sp := fp+uint64(record.savedFP), fp+uint64(record.callerSP)
	const surelyNear = 4096 // spares most frames a search of the mappings
	if fp%record.alignment != 0 || at < w.frame.SP || sp < at || at-w.frame.SP > surelyNear && !w.sameMapping(at, w.frame.SP) {
		return w.stop(BadFramePointer, fp)
	}
	callerFP, ok := w.word(at)
	if !ok {
		return ended
	}
	pc, ok := w.word(fp + uint64(record.returnAddress))
	if !ok {
		return ended
	}
	caller := w.callerSite(pc, sp, trusted)
	if caller == nil {
		return ended
	}
	if !w.visited.add(sp, false) {
		return w.stop(BadFrame, sp)
	}
	w.forgetRegisters()
	w.regs.Put(w.arch.FP, callerFP)
	w.enter(caller, sp, ViaFramePointer)
	w.looseSP = record.looseSP
	return stepped
}

func (w *Walker) forgetRegisters() {
	w.regs.Keep(1 << regs.ThreadPointer)
	w.uncopied.mask = 0
}

// leaveWildCall steps from a pc that is in no code. If a call through a bad
// pointer led there, the return address is still where the call put it.
func (w *Walker) leaveWildCall() Verdict {
	pc := w.frame.PC
	// What can be read, but is in no mapping that we know, may be code that is newer than our list.
	if w.frame.Exact && !w.mayHaveReturned() && (w.space.Map().Find(pc) != nil || len(w.readLive(pc, pc+1)) == 0) && w.follow(w.abi.atEntry, ViaAnalysis) == stepped {
		return stepped
	}
	return w.stop(NoCode, pc)
}

// mayHaveReturned reports whether a wild pc may have come from a smashed return address.
// The top of the stack is then anything, such as the return address of a call long past.
func (w *Walker) mayHaveReturned() bool {
	const alignment = 16 // of the stack at a call
	size := uint64(w.arch.WordSize)
	if w.arch.Link != regs.None || (w.frame.SP+size)%alignment == 0 {
		return false
	}
	popped, ok := w.memory.word(w.frame.SP - size)
	return !ok || popped == w.frame.PC
}

// stopAtBottom ends the walk, unless the thread is about to return. The CFI of
// i386's _start also covers a small function that it calls.
func (w *Walker) stopAtBottom(s *site) Verdict {
	if s.exact && s.cfi != nil {
		if row, ok := flow.Frameless(w.abi.model, w.liveCode(), s.pc); ok && w.follow(compile(&row, w.arch), ViaAnalysis) == stepped {
			return stepped
		}
	}
	return w.stop(Root, s.pc)
}

// guess scans for the next word that could be a return address. If there is
// none, the end stays as it was.
func (w *Walker) guess() bool {
	end := w.end
	switch end.Reason {
	case Root, NotCopied, NeedsRegister: // the caller can do better than guess
		if end.Reason == Root || w.frame.Via != ViaGuess {
			return false
		}
	}
	size := uint64(w.arch.WordSize)
	stack := w.space.Map().Find(w.frame.SP)
	for at := w.frame.SP &^ (size - 1); stack == nil || at < stack.End; at += size {
		pc, ok := w.memory.word(at)
		if !ok {
			break
		}
		if w.space.Map().Find(pc&w.abi.addressMask) == nil {
			continue // keeps mere numbers out of the table of sites
		}
		if caller := w.returnSite(pc, false); caller != nil && w.visited.add(at+size, false) {
			w.forgetRegisters()
			w.enter(caller, at+size, ViaGuess)
			w.looseSP = w.arch.Link != regs.None
			return true
		}
	}
	w.end = end
	return false
}
