package golang

import (
	"github.com/fpstack/fpstack/regs"
	"github.com/fpstack/fpstack/unwind"
)

// crossStacks steps out of a function that sets sp itself. Most have a frame on one
// stack and run on another, so the job is to find the frame's own sp: its home.
func (r *Runtime) crossStacks(c *unwind.Cursor, p *pcInfo, at position) unwind.Verdict {
	switch {
	case at.exact && at.pc == p.code.lo:
		return r.leave(c, p, at)
	case p.role == writesSP:
		return r.leaveByFramePointer(c, p, at)
	}
	t, ok := r.threadAt(c.Memory(), at.sp)
	if !ok {
		if p.role == startThread || p.role == leaveStack && !at.exact {
			return end(c, unwind.Root)
		}
		if p.role == callVDSO { // as at start-up, before there is a list of threads
			return r.leaveByFramePointer(c, p, at)
		}
		return end(c, unwind.NoUnwindInfo)
	}
	onGoroutine := t.current.stack.holds(at.sp)
	switch p.role {
	case systemCall:
		if at.sp == t.system.sp {
			return r.leaveFrom(c, p, at, t.current.sp)
		}
	case growStack, leaveStack:
		return r.leaveFramelessSwitch(c, p, at, &t)
	case enterStack:
		if onGoroutine {
			return r.enterSaved(c, &t.current, at.link)
		}
		if p.code.holds(at.link) { // it has made a call without saving its own return address
			return end(c, unwind.NoUnwindInfo)
		}
	case callVDSO:
		return r.leaveVDSOCall(c, p, at, &t)
	case callC:
		if !onGoroutine {
			return r.leaveCCall(c, p, at, &t)
		}
	case callback:
		return r.leaveCallback(c, p, at, &t)
	case startThread:
		const arguments = 64 // what the parent leaves at the top of the child's stack
		if t.system.stack.hi-at.sp <= arguments {
			return end(c, unwind.Root)
		}
	}
	return r.leave(c, p, at)
}

// leaveFrom steps out of a frame whose home is elsewhere than its sp.
func (r *Runtime) leaveFrom(c *unwind.Cursor, p *pcInfo, at position, home uint64) unwind.Verdict {
	if home == 0 {
		return end(c, unwind.NoUnwindInfo)
	}
	at.sp = home
	return r.leave(c, p, at)
}

// leaveByFramePointer serves the functions that align sp, or switch stacks, to call C in passing.
func (r *Runtime) leaveByFramePointer(c *unwind.Cursor, p *pcInfo, at position) unwind.Verdict {
	if !r.machine.framed {
		return end(c, unwind.NoUnwindInfo)
	}
	// The prologue's second instruction sets the frame pointer on x86-64, and its third on arm64.
	word, prologue := uint64(r.arch.WordSize), uint64(1)
	if r.arch.Link != regs.None {
		prologue = 8
	}
	if p.frameSize == 0 && at.exact || at.pc-p.code.lo <= prologue {
		return r.leave(c, p, at)
	}
	fp, ok := c.Regs().Get(r.arch.FP)
	switch {
	case !ok:
		return end(c, unwind.NeedsRegister)
	case p.frameSize == 0:
		return end(c, unwind.NoUnwindInfo)
	case r.arch.Link == regs.None:
		return r.leaveFrom(c, p, at, fp+word-uint64(p.frameSize))
	}
	return r.leaveFrom(c, p, at, fp+word)
}

// leaveFramelessSwitch steps out of morestack or mcall. Each saves its caller in the
// g and never returns. From mcall the goroutine may go to another thread at any moment.
func (r *Runtime) leaveFramelessSwitch(c *unwind.Cursor, p *pcInfo, at position, t *thread) unwind.Verdict {
	switched := t.justSwitched(at.sp)
	switch {
	case switched && (p.role == leaveStack || t.m.current == 0 || r.walk.rescheduled):
		return end(c, unwind.Root)
	case switched, r.arch.Link != regs.None && (!at.exact || p.code.holds(at.link)):
		return r.enterSaved(c, &t.current, 0)
	case p.role == growStack && r.arch.Link != regs.None && at.link != 0:
		link, _ := c.Regs().Get(r.machine.morestackLink)
		c.Regs().Keep(1 << regs.ThreadPointer)
		return r.arrive(c, position{pc: at.link, sp: at.sp, link: link})
	}
	return r.leave(c, p, at)
}

// enterSaved goes on where a goroutine was saved; with link, if gogo has already loaded that.
func (r *Runtime) enterSaved(c *unwind.Cursor, saved *g, link uint64) unwind.Verdict {
	next := r.savedPosition(saved.pc, saved.sp, saved.link)
	if saved.stack.holds(c.Frame().SP) {
		next.sp = c.Frame().SP
	}
	if !saved.stack.holds(next.sp) {
		return end(c, unwind.NoUnwindInfo)
	}
	if next.link == 0 {
		next.link = link
	}
	c.Regs().Keep(1 << regs.ThreadPointer)
	return r.arrive(c, next)
}

// savedPosition reads a saved pc, which is a return address unless the goroutine has yet to start.
func (r *Runtime) savedPosition(pc, sp, link uint64) position {
	p := r.frameInfo(pc, false)
	return position{pc: pc, sp: sp, link: link, exact: p == nil || p.addr == pc}
}

// leaveVDSOCall uses the caller's sp, which the m holds for as long as sp is away from home.
func (r *Runtime) leaveVDSOCall(c *unwind.Cursor, p *pcInfo, at position, t *thread) unwind.Verdict {
	inHandler := t.signal.stack.holds(at.sp)
	switch {
	case t.vdsoSP == 0, inHandler && !t.signal.stack.holds(t.vdsoSP):
		return r.leave(c, p, at)
	case !inHandler && t.signal.stack.holds(t.vdsoSP):
		// A signal handler is in the vDSO too, and has put ours aside.
		return r.leaveByFramePointer(c, p, at)
	}
	home := t.vdsoSP - uint64(p.frameSize)
	if r.arch.Link == regs.None {
		home -= uint64(r.arch.WordSize)
	}
	return r.leaveFrom(c, p, at, home)
}

// leaveCCall steps out of asmcgocall on the system stack.
func (r *Runtime) leaveCCall(c *unwind.Cursor, p *pcInfo, at position, t *thread) unwind.Verdict {
	if !at.exact {
		home, ok := r.homeOfCCall(c, at.sp)
		if !ok {
			return c.End(unwind.End{Reason: unwind.NotCopied, Addr: at.sp})
		}
		return r.leaveFrom(c, p, at, home)
	}
	if t.justSwitched(at.sp) {
		return r.leaveFrom(c, p, at, t.current.sp)
	}
	return r.leaveByFramePointer(c, p, at)
}

// homeOfCCall reads what asmcgocall leaves for its own return: a g and a depth on its
// stack, which a callback may move; or, if it stayed on one stack, perhaps just its sp.
func (r *Runtime) homeOfCCall(c *unwind.Cursor, sp uint64) (uint64, bool) {
	const alignment = 128
	depth, ok := c.Word(sp + r.machine.cgoDepth)
	if !ok || depth-sp <= alignment {
		return depth, ok
	}
	goroutine, _ := c.Word(sp + r.machine.cgoG)
	top, ok := c.Word(goroutine + r.layout.g.stack + uint64(r.arch.WordSize))
	return top - depth, ok
}

// leaveCallback steps out of cgocallback, which has a frame on both stacks. The one on
// the goroutine's leads past the C frames, so a thread's walk takes the other.
func (r *Runtime) leaveCallback(c *unwind.Cursor, p *pcInfo, at position, t *thread) unwind.Verdict {
	if t.current.stack.holds(at.sp) {
		at.sp = r.walk.outerSystem
		if at.sp == 0 {
			at.sp = t.system.sp
		}
	}
	// Until this callback has put its own sp in the g, the g still has the outer one's.
	if at.sp == t.system.sp || at.sp == r.walk.outerSystem {
		r.walk.outerSystem, _ = c.Word(at.sp + r.machine.callbackOuter)
	}
	return r.leaveFrom(c, p, at, at.sp)
}
