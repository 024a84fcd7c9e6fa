package engine

import (
	"slices"

	"github.com/fpstack/fpstack/internal/follow"
	"github.com/fpstack/fpstack/internal/patch"
	"github.com/fpstack/fpstack/internal/patch/handler"
	"github.com/fpstack/fpstack/internal/probe/isa"
	"github.com/fpstack/fpstack/internal/tracee"
)

// rewind takes a task that is about to get a signal out of our code. The signal's handler may unwind, jump
// away or meet a probe itself, so it must find the thread in the program, with no hit half made.
func (e *engine) rewind(t *task, event tracee.Event) (swallow bool) {
	s := t.space()
	var r tracee.Registers
	if r.Read(t.TID) != nil {
		return false
	}
	pos, ours := s.patcher.Locate(r.Set, r.Status(), s.inVDSO(r.PC()))
	if !ours {
		return false
	}
	var info tracee.Siginfo
	faulted := slices.Contains(faults[:], event.Signal) && info.Read(t.TID) == nil && info.Code() > 0
	inHandler := pos.Site != 0 && r.PC() != pos.After
	if faulted && inHandler && t.high != 0 && pos.Frame != nil && r.SP() < pos.Frame.Addr-16 {
		// Part of the stack that it was copying has gone. If instead its own stack has run out, that comes again.
		t.slot.SetStack(0, 0, t.goroutines)
		const many = 1 << 20 // so that it is not soon offered again
		t.low, t.high, t.misses, swallow = 0, 0, many, true
	}
	restart := pos.Restartable || faulted && pos.Panics
	if faulted && !inHandler && !restart && pos.Original != 0 {
		e.unpatchForFault(t, event, pos.Original)
		restart = true
	}
	if restart || inHandler {
		e.leaveOurCode(t, &r, pos, restart)
	}
	return swallow
}

func (s *space) inVDSO(pc uint64) bool {
	return slices.ContainsFunc(s.images, func(i image) bool { return i.Path == "[vdso]" && i.holds(pc) })
}

// leaveOurCode puts a task back at the program's instruction, or else to one side of the call of the handler.
func (e *engine) leaveOurCode(t *task, r *tracee.Registers, pos *patch.Position, restart bool) {
	s, outcome := t.space(), e.settle(t, pos)
	site := s.patched[pos.Site]
	// An allocation that came again might not be chosen again.
	if restart && site != nil && outcome == handler.Reported && s.patcher.Covers(pos.Original, pos.Original+1) && site.hasAllocator() {
		restart = false
	}
	pc := pos.Original
	switch {
	case !restart && outcome == handler.Fresh:
		pc = pos.Before
	case !restart:
		pc = pos.After
	case outcome == handler.Fresh || site == nil || len(site.probes) == 0:
	case !site.compiled.Passes(&pos.Regs): // it will be turned away, and counted, again
		e.Filtered--
	default:
		s.repeatAt(position{pos.Site, pos.Regs.SP()})
	}
	r.Set = pos.Regs
	if pc == 0 { // a marker only returns
		pc, _ = isa.Return(&r.Set, &stop{task: t})
	}
	r.Put(r.Arch.PC, pc)
	r.SetStatus(pos.Flags)
	r.ForgetCall()
	_ = r.Write() // it fails only if the thread has been killed
	if pos.Frame != nil {
		pos.Frame.Discard(s.memory)
	}
}

// settle returns what has come of a stopped task's hit, once that has been reported.
func (e *engine) settle(t *task, pos *patch.Position) handler.Outcome {
	s := t.space()
	if pos.Frame == nil || !e.reading[s] {
		return handler.Fresh
	}
	pos.Frame.Settle(t.slot)
	e.drain(s)
	t.waiting = nil
	if s.patcher.Buffer.Withdraw(e.localIDOf(t)) {
		return handler.Reported
	}
	return pos.Frame.Outcome
}

// repeatAt notes that a thread will come to a site once more for a hit that has been reported.
func (s *space) repeatAt(here position) {
	const most = 1 << 10 // those that a handler has jumped away from stay
	if s.repeats == nil || len(s.repeats) >= most {
		s.repeats = map[position]bool{}
	}
	s.repeats[here] = true
}

func (site *site) hasAllocator() bool {
	return slices.ContainsFunc(site.probes, func(b binding) bool { return b.point.Allocator != nil })
}

// unpatchForFault lets a moved instruction that has faulted be seen where it belongs, and tried again there.
func (e *engine) unpatchForFault(t *task, event tracee.Event, addr uint64) {
	s := t.space()
	if does := follow.DispositionOf(t.TID, event.Signal); does != follow.Handled && does != follow.Unknown {
		return // it runs no more
	}
	f := e.freeze(s, t)
	f.Resumed(addr)
	f.resumed[addr] = true
	for _, at := range s.patcher.Lift(addr, f) {
		e.rearm(t, s.patched[at])
	}
}

// rearm arms a site again whose patch has been taken out.
func (e *engine) rearm(t *task, old *site) {
	s := t.space()
	if old == nil {
		return
	}
	delete(s.patched, old.addr)
	why := reason{addr: old.addr, hardware: s.tasks == 1, edit: func(site *site) { site.purpose = old.clone().purpose }}
	if len(old.probes) > 0 {
		why.name = old.probes[0].point.Name
	} else if old.endsCalls {
		why.name = "a return"
	}
	site, err := e.attach(t, why)
	e.Patched -= len(old.probes)
	switch {
	case err == nil:
		e.count(site, len(old.probes))
	case why.name != "":
		e.warn("%s is no longer probed: %v", why.name, err)
	default:
		s.lacksLoaderGuard, s.lacksSignalGuard = true, true
	}
}
