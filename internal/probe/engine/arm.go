package engine

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/fpstack/fpstack/internal/probe"
	"github.com/fpstack/fpstack/vmem"
)

// A phase is when the images of a space are looked at.
type phase int

const (
	atExec       phase = iota
	whileLoading       // the new ones have not been relocated
	whileRunning       // they have, and every thread is stopped
)

// sync arms the images that are new, and forgets those that are gone. t is a task of the space.
func (e *engine) sync(t *task, when phase) { e.catchPanic(func() { e.syncImages(t, when) }) }

// syncSoon is sync for a task that cannot make calls at the stop that it is in.
func (e *engine) syncSoon(t *task) { e.later(t, func() { e.sync(t, whileLoading) }) }

func (e *engine) syncImages(t *task, when phase) {
	s := t.space()
	e.drain(s) // while the observer has the mappings that those hits were made in
	present, ok := s.remap()
	if !ok {
		return
	}
	changed := s.unload(present)
	fresh := slices.DeleteFunc(present, func(i image) bool { return slices.Contains(s.images, i) || !e.arming || s.disarmed })
	if (changed || len(fresh) > 0) && when != atExec {
		e.Observer.Remapped(t.process.pid)
		e.forgetStacks(s)
	}
	first := !s.synced
	s.images, s.synced = append(s.images, fresh...), true
	var bindings []binding
	for _, i := range fresh {
		s.origins[i] = i.originIn(s.symbols.Map())
		s.findSpare(i)
		for _, point := range e.pointsIn(i.Module) {
			bindings = append(bindings, binding{point, i.bias})
		}
	}
	if !e.needsBreakpoints() || len(fresh) == 0 {
		return
	}
	if first && e.mayPatch(s) {
		e.install(t)
	}
	if s.disarmed {
		return
	}
	s.mayPreempt = when != atExec
	defer func() { s.mayPreempt = true }()
	// A resolver is called before there is any breakpoint for it to run into.
	var resolved map[binding]uint64
	if when == whileRunning {
		resolved = e.callResolvers(t, bindings)
	}
	// Changing the debug registers of a thread that is running would mean interrupting it.
	hardware := when == whileRunning || s.tasks == 1
	for _, b := range bindings {
		e.note(b.point, e.arm(t, b, resolved[b], hardware))
	}
	for _, i := range fresh {
		e.placeGuards(t, i, hardware)
	}
	e.guardPrctl(t)
}

// note records how the arming of a point went.
func (e *engine) note(point *probe.Point, err error) {
	if err == nil {
		e.armed[point.Probe] = true
		return
	}
	err = fmt.Errorf("cannot probe %s: %w", point.Name, err)
	// A wildcard may have many places refused, which the summary lists.
	repeated := errors.Is(err, ErrNeedsBreakpoint) && errors.Is(e.failed[point.Probe], ErrNeedsBreakpoint)
	e.fail(point.Probe, err)
	if point.Allocator != nil && point.Allocator.Freed != 0 && errors.Is(err, ErrNeedsBreakpoint) {
		e.spoiled[point.Probe] = err // what it frees would seem to have leaked
	}
	if !repeated && (e.armed[point.Probe] || e.Child != nil || e.Wait) {
		e.warn("%v", err)
	}
}

func (e *engine) arm(t *task, b binding, resolved uint64, hardware bool) error {
	s, addr := t.space(), cmp.Or(resolved, b.bias+b.point.Addr)
	old := s.siteOf(addr)
	switch {
	case b.point.Probe.Kind == probe.Marker:
		return e.armMarker(t, b)
	case b.point.Indirect && resolved == 0:
		_, err := e.attach(t, reason{b.point.Name, addr, hardware && e.Policy == HardwareOnly, func(site *site) {
			site.resolvers = append(site.resolvers, b)
		}})
		return err
	case b.point.Unsure && s.sites[addr] == nil && (!hardware || !slices.Contains(s.registers[:], 0) || !e.hardwareWorks()):
		return errors.New("it may be inside an instruction, which only a hardware breakpoint is safe for, and none is free")
	case old != nil && old.has(b.point.Probe): // it counts once, however many of the probe's names lead there
		return nil
	}
	// Go's scheduler can take a thread away from a hardware breakpoint, and later run into it again.
	hardware = hardware && (!b.point.Go || !s.isa.Resumes || b.point.Unsure || e.Policy == HardwareOnly)
	site, err := e.attach(t, reason{b.point.Name, addr, hardware, func(site *site) {
		site.probes = append(site.probes, b)
		site.unsure, site.inGo, site.smallStack = site.unsure || b.point.Unsure, site.inGo || b.point.Go, site.smallStack || b.point.SmallStack
	}})
	if err != nil {
		return err
	}
	if b.point.Go && site.hardware {
		_, err := s.planFor(site)
		site.stepped = err == nil
	}
	e.count(site, 1)
	return s.raise(b, site.image)
}

// raise turns a static marker on, if it has a semaphore.
func (s *space) raise(b binding, in image) error {
	semaphore := b.bias + b.point.Semaphore
	if _, raised := s.counters[semaphore]; b.point.Semaphore == 0 || raised {
		return nil
	}
	if !s.permits(semaphore, vmem.Write) || s.count(semaphore, 1) != nil {
		return errors.New("its semaphore cannot be written")
	}
	s.counters[semaphore] = in
	return nil
}
