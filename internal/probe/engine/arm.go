package engine

import (
	"bytes"
	"errors"
	"fmt"
	"path"
	"slices"

	"github.com/fpstack/fpstack/internal/probe"
	"github.com/fpstack/fpstack/internal/probe/isa"
	"github.com/fpstack/fpstack/vmem"
)

// mostSites bounds the breakpoints of one address space.
const mostSites = 100_000

// A site is a breakpoint, with all the reasons for it.
type site struct {
	addr     uint64
	image    image
	hardware bool
	unsure   bool  // it may be inside an instruction, where a trap must not go
	stepped  bool  // a thread is taken past it, though the processor could go on by itself
	plan     *plan // made at the first hit, by when the code has been relocated

	probes    []binding
	resolvers []binding // the IFUNCs that this is the resolver of, until they are resolved
	guard     guard
	marker    bool // it is what a marker points at, and stands for a function that only returns
}

// A binding is a point in an image.
type binding struct {
	point *probe.Point
	bias  uint64
}

type plan struct {
	isa.Plan
	scratch image
}

func (s *site) clone() *site {
	c := *s
	c.probes, c.resolvers = slices.Clip(c.probes), slices.Clip(c.resolvers)
	return &c
}

// A phase is when the images of a space are looked at.
type phase int

const (
	atExec       phase = iota
	whileLoading       // the new ones have not been relocated
	whileRunning       // they have, and every thread is stopped
)

// sync arms the images that are new, and forgets those that are gone. t is a task of the space.
func (e *engine) sync(t *task, when phase) { e.catchPanic(func() { e.syncImages(t, when) }) }

func (e *engine) syncImages(t *task, when phase) {
	s := t.space()
	present, ok := s.remap()
	if !ok {
		return
	}
	changed := s.unload(present)
	fresh := slices.DeleteFunc(present, func(i image) bool { return slices.Contains(s.images, i) || !e.arming || s.disarmed })
	if (changed || len(fresh) > 0) && when != atExec {
		e.Observer.Remapped(t.process.pid)
	}
	s.images, s.synced = append(s.images, fresh...), true
	var bindings []binding
	for _, i := range fresh {
		s.findSpare(i)
		for _, point := range e.pointsIn(i.Module) {
			bindings = append(bindings, binding{point, i.bias})
		}
	}
	if !e.needsBreakpoints() {
		return
	}
	// A resolver is called before there is any breakpoint for it to run into.
	var resolved map[binding]uint64
	if when == whileRunning {
		resolved = e.callResolvers(t, bindings)
	}
	// Changing the debug registers of a thread that is running would mean interrupting it.
	hardware := e.hardware && (when == whileRunning || s.tasks == 1)
	for _, b := range bindings {
		e.note(b.point, e.arm(s, b, resolved[b], hardware))
	}
	for _, i := range fresh {
		e.placeGuards(t.process, i, hardware)
	}
	if len(fresh) > 0 {
		e.guardPrctl(s)
	}
}

// note records how the arming of a point went.
func (e *engine) note(point *probe.Point, err error) {
	if err == nil {
		e.armed[point.Probe] = true
		return
	}
	err = fmt.Errorf("cannot probe %s: %w", point.Name, err)
	e.fail(point.Probe, err)
	if e.armed[point.Probe] || e.Child != nil || e.Wait {
		e.warn("%v", err)
	}
}

func (e *engine) arm(s *space, b binding, resolved uint64, hardware bool) error {
	addr := b.bias + b.point.Addr
	switch {
	case b.point.Probe.Kind == probe.Marker:
		return e.armMarker(s, b)
	case resolved != 0:
		addr = resolved
	case b.point.Indirect:
		site, err := e.siteAt(s, addr, hardware && e.Policy == HardwareOnly)
		if err == nil {
			site.resolvers = append(site.resolvers, b)
		}
		return err
	case b.point.Unsure && s.sites[addr] == nil && (!hardware || !slices.Contains(s.registers[:], 0)):
		return errors.New("it may be inside an instruction, which only a hardware breakpoint is safe for, and none is free")
	}
	// Go's scheduler can take a thread away from a hardware breakpoint, and later run into it again.
	site, err := e.siteAt(s, addr, hardware && (!b.point.Go || !s.isa.Resumes || b.point.Unsure || e.Policy == HardwareOnly))
	if err != nil {
		return err
	}
	site.unsure = site.unsure || b.point.Unsure
	if b.point.Go && site.hardware {
		_, err := s.planFor(site)
		site.stepped = err == nil
	}
	e.bind(site, b)
	semaphore := b.bias + b.point.Semaphore
	if _, raised := s.counters[semaphore]; b.point.Semaphore == 0 || raised {
		return nil
	}
	if !s.permits(semaphore, vmem.Write) || s.count(semaphore, 1) != nil {
		return errors.New("its semaphore cannot be written")
	}
	s.counters[semaphore] = site.image
	return nil
}

// bind makes a site count for a probe, once however many of the probe's names lead there.
func (e *engine) bind(site *site, b binding) {
	if slices.ContainsFunc(site.probes, func(other binding) bool { return other.point.Probe == b.point.Probe }) {
		return
	}
	site.probes = append(site.probes, b)
	if site.hardware {
		e.Hardware++
	} else {
		e.Software++
	}
}

// siteAt returns the breakpoint at an address, which it sets if there is none.
func (e *engine) siteAt(s *space, addr uint64, hardware bool) (*site, error) {
	if s.sites[addr] != nil {
		return s.sites[addr], nil
	}
	i := slices.IndexFunc(s.images, func(i image) bool { return i.holds(addr) })
	switch {
	case i < 0 || addr%uint64(len(s.isa.Trap)) != 0:
		return nil, fmt.Errorf("%#x is not the address of any module's code", addr)
	case len(s.sites) >= mostSites:
		return nil, fmt.Errorf("there are more than %d places", mostSites)
	}
	site := &site{addr: addr, image: s.images[i]}
	free := slices.Index(s.registers[:], 0)
	site.hardware = hardware && free >= 0
	if !site.hardware || !s.isa.Resumes {
		if _, err := s.planFor(site); err != nil {
			return nil, err
		}
	}
	if site.hardware {
		s.registers[free] = addr
	} else if err := e.writeTrap(s, site); err != nil {
		return nil, err
	}
	s.sites[addr] = site
	return site, nil
}

func (e *engine) writeTrap(s *space, site *site) error {
	if e.Policy == HardwareOnly {
		return errors.New("no debug register is free for it, and --breakpoints hardware forbids changing code")
	}
	if site.unsure {
		return errors.New("it may be inside an instruction, which only a hardware breakpoint is safe for")
	}
	if s.symbols == nil {
		s.remap()
	}
	if s.symbols == nil || !s.permits(site.addr, vmem.Exec) {
		return fmt.Errorf("the code of %s is shared, so changing it would change the file", path.Base(site.image.Path))
	}
	if err := s.patch(site.addr, s.isa.Trap, site.image); err != nil {
		return fmt.Errorf("the kernel does not let its code be written: %w", err)
	}
	return nil
}

// planFor works out how threads get past a site, from the code as it is in memory.
func (s *space) planFor(site *site) (*plan, error) {
	code := make([]byte, 16)
	n, _ := s.process.ReadAt(code, int64(site.addr))
	code = code[:n]
	if p, patched := s.patches[site.addr]; patched {
		copy(code, p.original)
	}
	if bytes.HasPrefix(code, s.isa.Trap) {
		return nil, errors.New("there is a breakpoint there already")
	}
	scratch, roomErr := s.spareNear(site.addr, 0)
	p, err := s.isa.Plan(code, site.addr, s.spare[scratch].scratch)
	if roomErr != nil {
		err = roomErr
	}
	return &plan{p, scratch}, err
}
