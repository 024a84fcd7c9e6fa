package engine

import (
	"errors"
	"slices"

	"github.com/fpstack/fpstack/internal/probe/isa"
	"github.com/fpstack/fpstack/vmem"
)

// A thread may test a marker's pointer, and read it again for the call. So the pointer is not just cleared. It is
// first parked at a return instruction of its own module, where it can stay for ever, and is cleared
// only if no thread is between a test and a call.

// armMarker points a marker at a function of ours.
func (e *engine) armMarker(t *task, b binding) error {
	s, pointer := t.space(), b.bias+b.point.Addr
	owner := s.images[slices.IndexFunc(s.images, func(i image) bool { return i.bias == b.bias })]
	now, ok := s.load(pointer, s.arch.WordSize)
	old := s.siteOf(now)
	switch {
	case old != nil && old.marker:
	case !ok || !s.permits(pointer, vmem.Write):
		return errors.New("its pointer cannot be written")
	case now != 0 && now != e.parkingFor(s, owner):
		return errors.New("its pointer is in use, by the program or by another tool")
	}
	if old != nil && old.has(b.point.Probe) {
		return nil
	}
	err := s.refusal
	if s.patcher != nil && s.sites[now] == nil {
		err = e.patchMarker(t, b, owner, old)
		if err == nil {
			return nil
		}
	}
	if err := e.fallBack(t, b.point.Name, err); err != nil {
		return err
	}
	marker := s.sites[now]
	if marker == nil {
		marker, err = e.trapMarker(s, pointer, owner)
		if err != nil {
			return err
		}
	}
	marker.probes = append(marker.probes, b)
	e.count(marker, 1)
	return nil
}

func (e *engine) patchMarker(t *task, b binding, owner image, old *site) error {
	s, pointer := t.space(), b.bias+b.point.Addr
	marker := &site{image: owner, marker: true, patched: true}
	if old != nil {
		marker.probes = slices.Clone(old.probes)
	}
	marker.probes = append(marker.probes, b)
	var err error
	marker.addr, err = s.patcher.AddMarker(pointer, s.compile(marker), e.freeze(s, t))
	if err != nil {
		return err
	}
	s.patched[marker.addr] = marker
	s.patcher.NoteMarker(pointer, marker.addr)
	if _, err := s.memory.WriteAt(wordBytes(marker.addr)[:s.arch.WordSize], int64(pointer)); err != nil {
		return err
	}
	e.Patched++
	return nil
}

// trapMarker points a marker at a trap of its own, in the spare bytes of a module.
func (e *engine) trapMarker(s *space, pointer uint64, owner image) (*site, error) {
	size := uint64(len(s.isa.Trap))
	start, _, _ := owner.Text()
	// Two traps apart, so that the pc after one is not the address of the next.
	home, err := s.spareNear(owner.bias+start, 2*size)
	if err != nil {
		return nil, err
	}
	room := s.spare[home]
	marker := &site{addr: room.next, image: home, marker: true}
	if err := e.writeTrap(s, marker); err != nil {
		return nil, err
	}
	room.next += 2 * size
	s.spare[home], s.sites[marker.addr] = room, marker
	if err := s.write(pointer, wordBytes(marker.addr)[:s.arch.WordSize], owner); err != nil {
		return nil, err
	}
	p := s.changes[pointer]
	p.pointer = true
	clear(p.original) // it may have been parked
	s.changes[pointer] = p
	return marker, nil
}

// hitMarker reports a call through a marker, and returns from it.
func (e *engine) hitMarker(st *stop, marker *site) {
	e.arrive(&arrival{task: st.task, site: marker, regs: &st.regs.Set, time: e.clock.now()})
	if next, ok := isa.Return(&st.regs.Set, st); ok {
		st.setPC(next)
	}
}

// parkingFor returns the address at which an image's markers are parked, or zero.
func (e *engine) parkingFor(s *space, i image) uint64 {
	if vaddr, found := e.codeOf(i.Module.Module, s.arch).BareReturn(); found {
		return i.bias + vaddr
	}
	return 0
}

// markersOf returns the pointers that we have set, with their values.
func (s *space) markersOf() map[uint64]uint64 {
	markers := map[uint64]uint64{}
	if s.patcher != nil {
		markers = s.patcher.Markers()
	}
	for addr, c := range s.changes {
		if c.pointer {
			markers[addr] = s.arch.Word(c.ours)
		}
	}
	return markers
}

// A parkedMarker is a pointer that no thread can find leading to us any more.
type parkedMarker struct {
	pointer, value uint64 // which it had
	parking, bias  uint64
	window         map[uint64]bool // nil if it is not known
}

func (e *engine) parkMarkers(s *space, markers map[uint64]uint64) {
	if len(markers) == 0 {
		return
	}
	present, _ := s.remap()
	for pointer, value := range markers {
		i := slices.IndexFunc(present, func(i image) bool { start, end := s.extent(i); return pointer >= start && pointer < end })
		if now, _ := s.load(pointer, s.arch.WordSize); i < 0 || now != value {
			continue
		}
		m := parkedMarker{pointer: pointer, value: value, parking: e.parkingFor(s, present[i]), bias: present[i].bias}
		if window, known := e.codeOf(present[i].Module.Module, s.arch).MarkerWindow(pointer - m.bias); known {
			m.window = window
		}
		_, _ = s.memory.WriteAt(wordBytes(m.parking)[:s.arch.WordSize], int64(pointer))
		s.parked = append(s.parked, m)
	}
}

// isCalling reports whether a thread is known to be between a marker's test and its call.
func (m *parkedMarker) isCalling(f *frozen, th *frozenThread) bool {
	inWindow := func(pc uint64) bool { return m.window[pc-m.bias] }
	pc := th.regs.PC()
	if f.patcher != nil {
		if pos, ours := f.patcher.Locate(th.regs.Set, th.regs.Status(), th.inVDSO); ours {
			pc = pos.Original
		}
	}
	return m.window != nil && (inWindow(pc) || pc == m.value && f.sites[pc] != nil || f.stackOf(th).Has(inWindow))
}

// awaitMarkers parks some markers, and gives the threads time to finish their calls. Every task is kept stopped.
func (e *engine) awaitMarkers(s *space, markers map[uint64]uint64) {
	e.parkMarkers(s, markers)
	if len(s.parked) > 0 {
		e.runUntilClear(s, func(f *frozen, th *frozenThread) bool {
			return slices.ContainsFunc(s.parked, func(m parkedMarker) bool { return m.isCalling(f, th) })
		})
	}
}

// clearMarkers parks some more markers, and clears all that it can. It reports whether no thread can still call what they led to.
func (e *engine) clearMarkers(f *frozen, markers map[uint64]uint64) (unreferenced bool) {
	s := f.space
	e.parkMarkers(s, markers)
	unreferenced = true
	for _, m := range s.parked {
		if m.window != nil && !f.unknown && !slices.ContainsFunc(f.threads, func(th *frozenThread) bool { return m.isCalling(f, th) }) {
			_, _ = s.memory.WriteAt(wordBytes(0)[:s.arch.WordSize], int64(m.pointer))
			continue
		}
		if !slices.ContainsFunc(f.threads, func(th *frozenThread) bool { return f.hasValue(th, m.value) }) {
			continue
		}
		if s.sites[m.value] == nil {
			unreferenced = false
			continue
		}
		// The trap becomes a return for good.
		instruction := make([]byte, len(s.isa.Trap))
		_, _ = s.process.ReadAt(instruction, int64(m.parking))
		_, _ = s.memory.WriteAt(instruction, int64(m.value))
	}
	s.parked = nil
	return unreferenced
}

func (f *frozen) hasValue(th *frozenThread, value uint64) bool {
	for r := range f.arch.PC + 1 {
		if held, known := th.regs.Get(r); held == value || !known {
			return true
		}
	}
	return f.stackOf(th).Has(func(word uint64) bool { return word == value })
}
