package golang

import (
	"github.com/fpstack/fpstack/regs"
	"github.com/fpstack/fpstack/unwind"
	"github.com/fpstack/fpstack/vmem"
)

// A position is all that Go's tables need to know of a frame.
type position struct {
	pc, sp uint64
	link   uint64 // the link register, if it still holds the return address; else zero
	exact  bool   // pc is no return address
}

// words is a stack to read from.
type words interface {
	Word(addr uint64) (uint64, bool)
}

// caller steps out of a frame whose sp is where the function's table expects it.
func (r *Runtime) caller(p *pcInfo, at position, stack words) (position, unwind.End, bool) {
	if p.frameSize < 0 {
		return at, unwind.End{Reason: unwind.NoUnwindInfo, Addr: at.pc}, false
	}
	next := position{sp: at.sp + uint64(p.frameSize), exact: p.role == injected}
	// A link-register machine keeps the return address at the low end of a frame, x86 above it.
	slot, ok := at.sp, true
	if r.arch.Link == regs.None {
		slot, next.sp = next.sp, next.sp+uint64(r.arch.WordSize)
	}
	if r.arch.Link == regs.None || p.frameSize > 0 && !p.spoilsLink {
		next.pc, ok = stack.Word(slot)
	} else if next.pc = at.link; at.link == 0 {
		return at, unwind.End{Reason: unwind.NeedsRegister, Addr: at.pc}, false
	}
	if ok && p.role == injected && r.arch.Link != regs.None {
		slot, next.sp = next.sp, next.sp+r.machine.injectedGap
		next.link, ok = stack.Word(slot)
	}
	return next, unwind.End{Reason: unwind.NotCopied, Addr: slot}, ok
}

// frozenWords reads from the copy of a thread.
type frozenWords struct {
	vmem.Frozen
	arch *regs.Arch
}

func (f frozenWords) Word(addr uint64) (uint64, bool) {
	if data := f.Bytes(addr); len(data) >= f.arch.WordSize {
		return f.arch.Word(data), true
	}
	return 0, false
}

// A walkState is what the walk of a thread has learnt from its inner frames.
type walkState struct {
	rescheduled bool   // the thread's goroutine is no longer the one that left for the system stack
	outerSystem uint64 // where the next callback left the system stack; zero before the first
}

// Step implements [unwind.Stepper].
func (r *Runtime) Step(c *unwind.Cursor) unwind.Verdict {
	frame := c.Frame()
	if !r.owns(frame.Image) || !r.load() {
		return unwind.NotMine
	}
	p := r.frameInfo(frame.PC, frame.Exact)
	if p == nil {
		return unwind.NotMine
	}
	at := position{pc: frame.PC, sp: frame.SP, exact: frame.Exact}
	at.link, _ = c.Regs().Get(r.arch.Link)
	switch p.role {
	case ordinary, injected:
	case scheduler:
		r.walk.rescheduled = true
	case bottom:
		if !r.calledByBottom(c, p, at) {
			return end(c, unwind.Root)
		}
	case fromC:
		return r.returnToC(c, p, at)
	default:
		return r.crossStacks(c, p, at)
	}
	return r.leave(c, p, at)
}

// calledByBottom finds rt0_go under mstart on the main thread. Both are marked as having no caller.
func (r *Runtime) calledByBottom(c *unwind.Cursor, p *pcInfo, at position) bool {
	if !p.startsM || r.arch.Link != regs.None {
		return false
	}
	next, _, ok := r.caller(p, at, c)
	outer := r.frameInfo(next.pc, false)
	return ok && outer != nil && outer.role == bottom
}

func end(c *unwind.Cursor, reason unwind.Reason) unwind.Verdict {
	return c.End(unwind.End{Reason: reason, Addr: c.Frame().PC})
}

// leave steps out of a frame that is at the given position.
func (r *Runtime) leave(c *unwind.Cursor, p *pcInfo, at position) unwind.Verdict {
	next, failure, ok := r.caller(p, at, c)
	if !ok {
		return c.End(failure)
	}
	// Go preserves no register, but the few routines that C calls directly do.
	set := c.Regs()
	if !at.exact || r.isGo(next.pc) {
		set.Keep(1 << regs.ThreadPointer)
	} else {
		set.Keep(1<<regs.ThreadPointer | r.arch.CalleeSaved)
		r.restoreFramePointer(c, p, at)
	}
	return r.arrive(c, next)
}

func (r *Runtime) isGo(pc uint64) bool {
	m := r.moduleAt(pc)
	return m != nil && m.text.holds(pc)
}

// restoreFramePointer undoes the push that the assembler adds to a function on x86-64.
func (r *Runtime) restoreFramePointer(c *unwind.Cursor, p *pcInfo, at position) {
	if !r.machine.framed || r.arch.Link != regs.None || p.frameSize == 0 {
		return
	}
	c.Regs().Forget(r.arch.FP)
	if fp, ok := c.Word(at.sp + uint64(p.frameSize) - uint64(r.arch.WordSize)); ok {
		c.Regs().Put(r.arch.FP, fp)
	}
}

// arrive makes next the walk's frame.
func (r *Runtime) arrive(c *unwind.Cursor, next position) unwind.Verdict {
	if next.link != 0 {
		c.Regs().Put(r.arch.Link, next.link)
	}
	if next.exact {
		return c.Resume(next.pc, next.sp)
	}
	return c.Return(next.pc, next.sp)
}

// returnToC steps out of crosscall2, giving C back the registers that its own unwinding may need.
func (r *Runtime) returnToC(c *unwind.Cursor, p *pcInfo, at position) unwind.Verdict {
	set, size := c.Regs(), uint64(r.arch.WordSize)
	keep := uint64(1 << regs.ThreadPointer)
	saved := p.frameSize >= r.machine.crossFrame
	switch {
	case r.arch.Link != regs.None && at.link != 0 && !p.code.holds(at.link):
		// It has made no call yet, or has restored everything.
		set.Keep(keep | r.arch.CalleeSaved)
		return c.Return(at.link, at.sp+uint64(max(p.frameSize, 0)))
	case p.frameSize <= int32(size):
		keep |= r.arch.CalleeSaved
	}
	set.Keep(keep)
	for i, reg := range r.machine.crossSaved {
		if value, ok := c.Word(at.sp + r.machine.crossFirst + uint64(i)*size); ok && saved {
			set.Put(reg, value)
		}
	}
	r.restoreFramePointer(c, p, at)
	next, failure, ok := r.caller(p, at, c)
	if r.arch.Link != regs.None { // it keeps the link register among the others
		next.pc, ok = set.Get(r.arch.Link)
		set.Forget(r.arch.Link)
	}
	if !ok {
		return c.End(failure)
	}
	return r.arrive(c, next)
}
