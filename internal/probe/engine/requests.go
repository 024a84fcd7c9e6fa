package engine

import (
	"time"

	"github.com/fpstack/fpstack/internal/patch/handler"
)

// later runs work before a stopped or waiting task goes on. In a space that is to have no handler, that is now.
func (e *engine) later(t *task, work func()) {
	if s := t.space(); s.patcher == nil && (s.synced || s.knowsTraps) {
		work()
		return
	}
	t.due, t.interrupted = append(t.due, work), true
}

// runDue is for a task that is kept at an interrupt.
func (e *engine) runDue(t *task) {
	for len(t.due) > 0 && t.Kept != nil {
		work := t.due[0]
		t.due = t.due[1:]
		e.catchPanic(work)
	}
	if t.waiting != nil {
		t.waiting.Answer()
		t.waiting = nil
	}
}

// collect drains the buffers that want it. It reports whether more is likely at once; if not, a handler will wake us.
func (e *engine) collect() (busy bool) {
	const latest = 20 * time.Millisecond
	waits := e.Waits
	for s := range e.reading {
		if b := s.patcher.Buffer; b.Rung() || b.HasRequests() || time.Since(s.drained) > latest {
			e.drain(s)
		}
	}
	if e.Waits != waits && e.spinForRequest() {
		return true
	}
	for s := range e.reading {
		busy = s.patcher.Buffer.Listen() || busy
	}
	return busy
}

// spinForRequest spares a thread that waits at every hit the work of waking us. That is in vain if it needs our CPU.
func (e *engine) spinForRequest() bool {
	const usualGap, mostMisses, tryEvery = 60 * time.Microsecond, 2, 64
	e.spinMisses++
	if e.spinMisses > mostMisses && e.spinMisses%tryEvery != 0 {
		return false
	}
	for start := time.Now(); time.Since(start) < usualGap; {
		for s := range e.reading {
			if s.patcher.Buffer.HasRequests() {
				e.spinMisses = 0
				return true
			}
		}
	}
	return false
}

// drain reports all that the handlers of a space have recorded, and answers the threads that wait.
func (e *engine) drain(s *space) {
	if !e.reading[s] {
		return
	}
	s.drained = time.Now()
	b := s.patcher.Buffer
	b.Drain(func(event *handler.Event) { e.onEvent(s, event) })
	if b.Damaged > s.damaged {
		e.warn("some hits are lost, since process %d has written over their buffer", s.process.PID())
		s.damaged = b.Damaged
	}
}

func (e *engine) onEvent(s *space, event *handler.Event) {
	var t *task
	if event.Request != nil {
		t = e.taskWithLocalID(s, event.Request.LocalTID)
		defer e.answer(t, event.Request)
	} else {
		t, _ = event.Slot.Thread.(*task)
	}
	if t == nil || t.space() != s || event.Site == 0 || int(event.Site) > len(s.byID) {
		return
	}
	site := s.byID[event.Site-1]
	event.Regs.Put(s.arch.PC, site.addr)
	event.Time -= s.clockAhead
	a := arrival{task: t, site: site, regs: &event.Regs, time: event.Time, event: event}
	if event.Request != nil && (site.guard == noGuard || len(site.probes) > 0) {
		e.giveSlot(&a)
	}
	e.arrive(&a)
	if event.Request != nil {
		e.guarded(t, site.guard, a.regs)
		e.resolveInPlace(t, site)
	}
}

// answer lets a waiting task go on, unless there is work due first.
func (e *engine) answer(t *task, request *handler.Request) {
	e.Waits++
	if t == nil || len(t.due) == 0 {
		request.Answer()
		return
	}
	t.waiting = request
	if t.Kept == nil && t != e.current {
		e.interrupt(t)
	}
}
