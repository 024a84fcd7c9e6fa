package engine

import (
	"errors"

	"golang.org/x/sys/unix"

	"github.com/fpstack/fpstack/internal/tracee"
)

// signalled handles a signal that a task is about to receive.
func (e *engine) signalled(t *task, event tracee.Event) {
	s := t.space()
	if e.reading[s] && (event.Signal != unix.SIGTRAP || len(s.sites) == 0) && e.rewind(t, event) {
		event.Signal = 0
	}
	if len(s.sites) == 0 || event.Signal != unix.SIGTRAP {
		e.deliver(t, event)
		return
	}
	st, err := e.begin(t)
	if err != nil || st.info.Read(t.TID) != nil {
		return // it has been killed
	}
	blocked := t.blockedTrap(st.mask)
	// Where the mask leaves doubt, the loss of a handler is the evidence.
	lost := (st.info.Code() <= 0 || st.mask|trapBit != t.mask|trapBit) && t.process.lacksAction(t.TID)
	site, ours := st.trappedAt(blocked)
	if !ours {
		e.deliverTrap(st)
		return
	}
	if st.info.Code() <= 0 {
		st.deferSignal(st.info) // the program's own was pending, and ours merged with it
	}
	if blocked {
		st.mask |= trapBit
	}
	st.maskChanged = blocked
	st.resetAction = lost || t.process.onTrap.ignored() || blocked && t.process.onTrap.handler(s.arch) != 0
	if site == nil || e.hitAt(st, site) {
		e.finishHit(st)
	}
}

// trappedAt reports whether a SIGTRAP is of our making, and gives the site if there still is one.
func (st *stop) trappedAt(blocked bool) (_ *site, ours bool) {
	const byHardware = 4 // TRAP_HWBKPT
	s, pc := st.space(), st.regs.PC()
	hard, soft := s.sites[pc], s.sites[pc-s.isa.TrapSkips]
	if hard != nil && !hard.hardware {
		hard = nil
	}
	if soft != nil && soft.hardware {
		soft = nil
	}
	switch code := st.info.Code(); {
	case code == byHardware:
		return hard, true
	case code > 0:
		return soft, soft != nil
	// Two SIGTRAPs that are pending together are one, so a signal that was sent can hide a hit.
	case blocked && hard != nil:
		return hard, true
	case soft != nil:
		return soft, blocked || !soft.isOneByte(s) || st.left != position{pc, st.regs.SP()} && st.left != position{}
	}
	return nil, false
}

// isOneByte reports whether a thread that has got past the site is where one that has just hit it is.
func (site *site) isOneByte(s *space) bool {
	p, err := s.planFor(site)
	return !site.marker && err == nil && p.Length == 1
}

// hitAt does all that a site is for, and takes the thread past it. It reports false if the thread is gone.
func (e *engine) hitAt(st *stop, site *site) bool {
	s := st.space()
	if st.regs.PC() != site.addr {
		st.setPC(site.addr)
		if len(site.probes) > 0 && !site.marker && st.regs.Write() != nil { // the observer reads them for itself
			return false
		}
	}
	e.drain(s)
	if site.marker {
		e.hitMarker(st, site)
		return true
	}
	if here := (position{site.addr, st.regs.SP()}); st.repeat == here {
		st.repeat = position{}
	} else {
		e.arrive(&arrival{task: st.task, site: site, regs: &st.regs.Set, time: e.clock.now()})
	}
	e.guarded(st.task, site.guard, &st.regs.Set)
	e.resolve(st, site)
	if s.disarmed || site.hardware && s.isa.Resumes && !site.stepped {
		return true
	}
	err := st.pass(site)
	if err != nil && !errors.Is(err, tracee.ErrGone) {
		// Nothing else lets the thread go on.
		e.warn("a breakpoint in %s was removed: %v", site.image.Path, err)
		if site.hardware {
			for i, addr := range s.registers {
				if addr == site.addr {
					s.registers[i] = 0
				}
			}
		} else if p, patched := s.changes[site.addr]; patched {
			s.restore(site.addr, p)
		}
	}
	st.left = position{st.regs.PC(), st.regs.SP()}
	return !errors.Is(err, tracee.ErrGone)
}

// pass takes a thread past the instruction at a site.
func (st *stop) pass(site *site) error {
	s := st.space()
	if site.plan == nil {
		p, err := s.planFor(site)
		if err != nil {
			return err
		}
		site.plan = p
	}
	p := site.plan
	if p.Emulate != nil {
		if next, ok := p.Emulate(&st.regs.Set, st); ok {
			st.setPC(next)
			return nil
		}
	}
	if p.Copy == nil {
		st.deferSignal(tracee.Segfault(st.faultAt))
		st.repeat = position{site.addr, st.regs.SP()}
		return nil
	}
	scratch, err := s.setScratch(p.scratch, p.Copy)
	if err != nil {
		return err
	}
	st.setPC(scratch)
	fault, err := st.run(&st.regs, false)
	if err != nil {
		return err
	}
	if fault != nil {
		st.deferSignal(*fault)
		st.mask &^= bit(fault.Signal()) // as the kernel has, to force it
	}
	switch at := st.regs.PC() - scratch; {
	case at == 0: // the instruction has faulted or stalled, and is tried again later
		st.setPC(site.addr)
		st.repeat = position{site.addr, st.regs.SP()}
	case at <= p.Length+s.isa.TrapSkips:
		st.setPC(site.addr + p.Length)
	default:
		st.setPC(p.Target)
	}
	return nil
}
