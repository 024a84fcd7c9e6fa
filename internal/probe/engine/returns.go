package engine

// A call's return is caught where it comes back to: the first call with a new return address gets a site
// there. No return address is changed, so whatever unwinds or moves a stack finds it as it was. A call is known
// by its stack frame, which a tail call keeps. One that an exception or longjmp ends is found out when that
// frame is next used.

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/fpstack/fpstack/internal/patch/handler"
	"github.com/fpstack/fpstack/internal/patch/rewrite"
	"github.com/fpstack/fpstack/regs"
)

// A pendingCall has begun, and has not been seen to end.
type pendingCall struct {
	binding
	task     *task
	entry    uint64 // the address of its site
	from     uint64 // its return address
	began    time.Duration
	expected bool // we have told the handler of it
	kept     any  // the observer's
}

// returns is the calls under way in a space.
type returns struct {
	pending map[uint64][]pendingCall // by handler.CallKey; there are several after a tail call
	seen    map[uint64]bool          // the return addresses that have a site, or can have none
	spare   []pendingCall
}

// mostPending bounds the frames that are waited for in one address space.
const mostPending = 1 << 18

// callAt names the call that a task is entering or has just left, as the handler would.
func (a *arrival) callAt(leaving bool) (key, from uint64) {
	if a.event != nil && leaving == a.site.endsCalls {
		return a.event.Key, a.event.From
	}
	const addressBits = 1<<48 - 1
	s, sp := a.space(), a.regs.SP()
	from, inRegister := a.regs.Get(s.arch.Link)
	if !inRegister {
		if leaving {
			sp -= uint64(s.arch.WordSize)
		}
		from, _ = s.load(sp, s.arch.WordSize)
	}
	var goroutine, stackEnd uint64
	if a.site.inGo {
		goroutine, _ = a.regs.Get(s.isa.Goroutine)
		stackEnd, _ = s.load(goroutine+uint64(s.arch.WordSize), s.arch.WordSize)
	}
	return handler.CallKey(sp, goroutine, stackEnd), from & addressBits
}

func (e *engine) beginCall(a *arrival, b binding) {
	s := a.space()
	key, from := a.callAt(false)
	if s.pending == nil || len(s.pending) >= mostPending {
		e.abandonCalls(s)
	}
	calls := slices.DeleteFunc(s.pending[key], func(c pendingCall) bool {
		over := c.from != from || c.point == b.point
		if over {
			e.abandon(s, key, &c)
		}
		return over
	})
	if calls == nil {
		calls, s.returns.spare = s.returns.spare, nil
	}
	hit := e.newHit(a, b)
	e.report(a.task, hit)
	c := pendingCall{binding: b, task: a.task, entry: a.site.addr, from: from, began: a.time, kept: hit.Call}
	if hit.Copy == nil {
		c.began = e.clock.now() // the time that we have taken is not the call's
		e.watchReturn(a.task, b, from)
	}
	c.expected = e.reading[s] && (a.event == nil || a.event.Collided || a.site.endsCalls)
	if c.expected {
		s.patcher.Buffer.Expect(key, 1)
	}
	s.pending[key] = append(calls, c)
}

// watchReturn sees that there is a site at a return address, before the task goes on.
func (e *engine) watchReturn(t *task, b binding, from uint64) {
	s := t.space()
	known := func() {
		if e.reading[s] {
			s.patcher.Buffer.KnowReturn(from)
		}
	}
	if s.seen[from] {
		known()
		return
	}
	e.later(t, func() {
		if s.seen[from] || !e.arming || s.disarmed {
			return
		}
		s.seen[from] = true
		if err := e.armReturn(t, b, from); err != nil && !errors.Is(err, rewrite.ErrNoReturn) {
			e.warn("some calls of %s are not seen to return, since %v", b.point.Name, err)
		}
		known()
	})
}

func (e *engine) armReturn(t *task, b binding, from uint64) error {
	s := t.space()
	i := slices.IndexFunc(s.images, func(i image) bool { return i.holds(from) })
	if i < 0 {
		return errors.New("they come from generated code")
	}
	caller := s.images[i]
	others, err := e.codeOf(caller.Module.Module, s.arch).CheckReturn(from - caller.bias)
	if err != nil {
		return err
	}
	edit := func(site *site) { site.endsCalls, site.inGo = true, site.inGo || b.point.Go }
	if _, err := e.attach(t, reason{name: "the return of " + b.point.Name, addr: from, edit: edit}); err != nil {
		return fmt.Errorf("in %s %w", path.Base(caller.Path), err)
	}
	// Nothing jumps out of an allocator.
	for _, vaddr := range others {
		if b.point.Allocator == nil && (!b.point.Go || caller.hasGoroutineAt(vaddr)) {
			_, _ = e.attach(t, reason{addr: caller.bias + vaddr, edit: edit})
		}
	}
	return nil
}

// hasGoroutineAt reports whether an address is sure to be in compiled Go, which keeps its goroutine in a register.
func (i image) hasGoroutineAt(vaddr uint64) bool {
	symbol, known := i.SymbolAt(vaddr)
	return known && !strings.HasSuffix(symbol.Name, ".abi0") && !strings.HasPrefix(symbol.Name, "runtime.") && !strings.HasPrefix(symbol.Name, "reflect.")
}

// endCalls is for a task in a frame that may have made a call. That is over, whether or not it has returned.
func (e *engine) endCalls(a *arrival) {
	s := a.space()
	key, from := a.callAt(true)
	result, _ := a.regs.Get(s.arch.Result)
	calls := s.pending[key]
	if len(calls) == 0 {
		return
	}
	delete(s.pending, key)
	// The handler notes the time once it has done with the entry.
	var ours time.Duration
	if last := calls[len(calls)-1]; a.event != nil && a.event.Began != 0 && !last.expected {
		ours = a.event.Began - s.clockAhead - last.began
	}
	for i := len(calls) - 1; i >= 0; i-- {
		c := &calls[i]
		if c.from != a.site.addr || c.from != from {
			e.abandon(s, key, c)
			continue
		}
		e.unexpect(s, key, c)
		if c.kept != nil {
			hit := e.newHit(a, c.binding)
			hit.At, hit.Leaving, hit.Call = e.asAtEntry(a, c), true, c.kept
			hit.Returned, hit.Result, hit.Duration = true, int64(result), max(a.time-c.began-ours, 0)
			e.report(a.task, hit)
		}
	}
	clear(calls)
	s.returns.spare = calls[:0]
}

// asAtEntry returns the registers that a call had at its entry, as far as unwinding needs them.
func (e *engine) asAtEntry(a *arrival, c *pendingCall) *regs.Set {
	set, arch := &e.unwindFrom, a.regs.Arch
	*set = *a.regs
	set.Put(arch.PC, c.entry)
	if arch.Link == regs.None {
		set.Put(arch.SP, set.SP()-uint64(arch.WordSize))
	}
	return set
}

func (e *engine) unexpect(s *space, key uint64, c *pendingCall) {
	if c.expected && e.reading[s] {
		s.patcher.Buffer.Expect(key, -1)
	}
}

// abandon tells of a call whose return we will not see.
func (e *engine) abandon(s *space, key uint64, c *pendingCall) {
	e.unexpect(s, key, c)
	if c.kept != nil {
		e.report(c.task, &Hit{PID: c.task.process.pid, TID: c.task.TID, Owner: s.process.PID(), Point: c.point, Leaving: true, Call: c.kept})
	}
}

func (e *engine) abandonCalls(s *space) {
	for key, calls := range s.pending {
		for i := range calls {
			e.abandon(s, key, &calls[i])
		}
	}
	s.pending = map[uint64][]pendingCall{}
}
