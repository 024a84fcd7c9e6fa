package engine

import (
	"maps"
	"slices"
	"time"

	"github.com/fpstack/fpstack/internal/patch"
	"github.com/fpstack/fpstack/internal/procfs"
	"github.com/fpstack/fpstack/internal/tracee"
)

// takeOut undoes every change to a space, for good. current is as for freeze.
func (e *engine) takeOut(s *space, current *task) {
	e.catchPanic(func() {
		if s.patcher != nil {
			e.unpatch(s, current)
		} else if markers := s.markersOf(); len(markers)+len(s.parked) > 0 && s.process != nil {
			e.clearMarkers(e.freeze(s, current), markers)
		}
		if len(s.pending) > 0 {
			e.abandonCalls(s)
		}
	})
	s.disarm()
}

// unpatch takes the handler out of a space, and returns the sites that were patched. current is as for freeze.
func (e *engine) unpatch(s *space, current *task) (sites []*site) {
	if s.patcher == nil || s.process == nil {
		return nil
	}
	f := e.freeze(s, current)
	e.drain(s)
	installed := &s.patcher.Installation
	unreferenced := e.clearMarkers(f, s.markersOf())
	restored := installed.Restore(f)
	if restored {
		s.patcher.Unload(0, ^uint64(0))
	}
	for _, th := range f.threads {
		e.evacuate(f, th, restored)
	}
	e.stopReading(s)
	sites = slices.Collect(maps.Values(s.patched))
	s.patcher, s.patched = nil, nil
	if unreferenced && restored {
		f.unmap(installed)
	}
	for _, th := range f.threads {
		th.process.filters = unknownFilters // more may now come unseen
	}
	return sites
}

// evacuate takes a thread out of the handler and, if the program's code has been restored, out of all of ours.
func (e *engine) evacuate(f *frozen, th *frozenThread, restored bool) {
	if kind := th.event.Kind; kind != tracee.Interrupted && kind != tracee.GroupStopped && kind != tracee.Signalled {
		return
	}
	if pos, ours := f.patcher.Locate(th.regs.Set, th.regs.Status(), th.inVDSO); ours && (restored || pos.Site != 0) {
		e.leaveOurCode(th.task, &th.regs, pos, restored)
		th.stack, th.inVDSO = nil, false
	}
}

// unmap leaves an installation where it is if a thread may still run it. It then does nothing, and a later run tries again.
func (f *frozen) unmap(in *patch.Installation) {
	isCode := in.Code()
	if slices.ContainsFunc(f.findSwitchedOut(), isCode) {
		return
	}
	if !f.unknown && !slices.ContainsFunc(f.threads, func(th *frozenThread) bool { return f.isIn(th, in, isCode) }) {
		_ = f.injectCalls(func(*injection) error { return in.Unmap(f) })
	}
}

// removeLeftovers takes out what runs that were killed have left in a space. Every task is kept stopped.
func (e *engine) removeLeftovers(s *space) {
	mappings, _ := s.process.Mappings()
	if !patch.Supports(s.arch) {
		return
	}
	for _, in := range patch.Find(s.forPatching(), mappings) {
		markers := in.Markers()
		e.awaitMarkers(s, markers)
		unreferenced := e.clearMarkers(e.freeze(s, nil), markers)
		in.RestoreData(mappings)
		isCode, restored := in.Code(), false
		e.runUntilClear(s, func(f *frozen, th *frozenThread) bool {
			restored = restored || in.Restore(f)
			return !restored || f.isIn(th, in, isCode)
		})
		if unreferenced && restored && s.tasks > 0 {
			e.freeze(s, nil).unmap(in)
		}
		e.warn("process %d had probes from a run that was killed, which have been taken out", s.process.PID())
	}
}

// runUntilClear lets the threads of a space that are in the way run, a moment at a time, while the
// others are kept. It gives up on one that sleeps. Every task is kept stopped before and after.
func (e *engine) runUntilClear(s *space, inTheWay func(*frozen, *frozenThread) bool) {
	const moment, patience, patienceAsleep = 100 * time.Microsecond, 2 * time.Second, 20 * time.Millisecond
	for start, more := time.Now(), true; more && time.Since(start) < patience && s.tasks > 0; {
		e.drain(s)
		f := e.freeze(s, nil)
		chosen := slices.DeleteFunc(slices.Clone(f.threads), func(th *frozenThread) bool {
			return th.Kept == nil || th.Kept.Kind != tracee.Interrupted || !inTheWay(f, th)
		})
		e.halting = false
		for _, th := range chosen {
			e.resume(th.task, *th.Kept)
		}
		more = false
		for _, th := range chosen {
			tracee.Sleep(moment / time.Duration(len(chosen)))
			more = more || time.Since(start) < patienceAsleep || procfs.ReadState(th.TID) != 'S'
		}
		e.halt()
	}
}

// switchToBreakpoints is for a space that can no longer have the handler.
func (e *engine) switchToBreakpoints(t *task, cause error) {
	s := t.space()
	_ = e.prepareTraps(t) // while a thread can still make calls for us; if it fails, it does so again for each site
	sites := e.unpatch(s, t)
	s.refusal = cause
	for _, calls := range s.pending {
		for i := range calls {
			calls[i].expected = false
		}
	}
	slices.SortFunc(sites, func(a, b *site) int { return len(b.probes) - len(a.probes) }) // the probes get the debug registers
	for _, old := range sites {
		switch {
		case !e.arming || s.disarmed || old.guard.onlyForPatches() && len(old.probes) == 0:
		case old.marker:
			for _, b := range old.probes {
				e.Patched--
				e.note(b.point, e.armMarker(t, b))
			}
		default:
			e.rearm(t, old)
		}
	}
}
