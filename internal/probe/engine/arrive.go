package engine

import (
	"time"

	"github.com/fpstack/fpstack/internal/patch/handler"
	"github.com/fpstack/fpstack/internal/probe"
	"github.com/fpstack/fpstack/internal/probe/isa"
	"github.com/fpstack/fpstack/regs"
	"github.com/fpstack/fpstack/vmem"
)

// A Hit is a thread at a point.
type Hit struct {
	PID, TID int
	// Owner is the PID of the process whose memory it runs in, which differs in the child of a vfork.
	Owner int
	Point *probe.Point
	Time  time.Time
	probe.Moment

	// At is the registers to unwind from, or nil for those of the thread, which is then stopped.
	At *regs.Set
	// AfterCall says that those are at the return address of a marker's call. Regs is as at the call.
	AfterCall bool
	// Copy, if not nil, is all that is left of the thread's memory, since it has gone on.
	Copy vmem.Frozen

	// A point that returns has two hits for a call. If the observer sets Call at the first, it gets the second, with that Call.
	// Unless the call has Returned, that has no registers and no stack. Otherwise they are as at the entry.
	Leaving bool
	Call    any

	// Event is what the handler has said, and Buffer is its own. Both are nil at a breakpoint.
	Event  *handler.Event
	Buffer *handler.Buffer
}

// An arrival is a task at a site, by way of a breakpoint or of the handler.
type arrival struct {
	*task
	site  *site
	regs  *regs.Set
	time  time.Duration // by CLOCK_MONOTONIC
	event *handler.Event
}

// arrive reports all that a task's coming to a site means.
func (e *engine) arrive(a *arrival) {
	s := a.space()
	if a.site.endsCalls {
		e.endCalls(a)
	}
	if len(s.repeats) > 0 && len(a.site.probes) > 0 {
		if here := (position{a.site.addr, a.regs.SP()}); s.repeats[here] {
			delete(s.repeats, here)
			return
		}
	}
	for _, b := range a.site.probes {
		if b.point.Returns() {
			e.beginCall(a, b)
		} else {
			e.report(a.task, e.newHit(a, b))
		}
	}
}

// newHit returns the engine's one hit, filled in.
func (e *engine) newHit(a *arrival, b binding) *Hit {
	s, h := a.space(), &e.hit
	*h = Hit{PID: a.process.pid, TID: a.TID, Owner: s.process.PID(), Point: b.point, Time: e.clock.timeOf(a.time), Event: a.event}
	h.Regs, h.Memory, h.Bias = a.regs, s.process, b.bias
	if a.event != nil {
		h.At, h.Buffer = a.regs, s.patcher.Buffer
	}
	if a.event != nil && a.event.Request == nil {
		h.Memory, h.Copy = &a.event.Memory, &a.event.Memory
	}
	if a.site != nil && a.site.marker {
		e.unwindFrom = *a.regs
		next, _ := isa.Return(&e.unwindFrom, loader{h})
		e.unwindFrom.Put(s.arch.PC, next)
		h.At, h.AfterCall = &e.unwindFrom, true
	}
	return h
}

// A loader is a hit's memory as an [isa.Memory] that cannot be written.
type loader struct{ *Hit }

func (l loader) Load(addr uint64, size int) (uint64, bool) { return load(l.Memory, addr, size) }
func (loader) Store(uint64, uint64, int) bool              { return false }

// report gives the observer a hit.
func (e *engine) report(t *task, hit *Hit) {
	if !t.process.unwatched && !e.ending {
		e.observe(func() { e.Observer.Hit(hit) })
	}
}

// observe runs work that reads a thread. A fault in it must not leave the thread half-way.
func (e *engine) observe(work func()) {
	defer func() {
		if cause := recover(); cause != nil {
			e.warn("a hit could not be read: %v", cause)
		}
	}()
	work()
}
