package engine

import (
	"encoding/binary"
	"errors"
	"os"
	"slices"
	"time"

	"github.com/fpstack/fpstack/internal/probe/isa"
	"github.com/fpstack/fpstack/internal/procfs"
	"github.com/fpstack/fpstack/vmem"
)

// armMarker points a marker at a trap of its own, in the spare bytes of a module.
func (e *engine) armMarker(s *space, b binding) error {
	pointer := b.bias + b.point.Addr
	now, ok := s.load(pointer, s.arch.WordSize)
	if marker := s.sites[now]; marker != nil && marker.marker {
		e.bind(marker, b)
		return nil
	}
	switch {
	case !ok || !s.permits(pointer, vmem.Write):
		return errors.New("its pointer cannot be written")
	case now != 0:
		return errors.New("its pointer is in use, by the program or by another tool")
	}
	size := uint64(len(s.isa.Trap))
	owner := s.images[slices.IndexFunc(s.images, func(i image) bool { return i.bias == b.bias })]
	start, _, _ := owner.Text()
	// Two traps apart, so that the pc after one is not the address of the next.
	home, err := s.spareNear(b.bias+start, 2*size)
	if err != nil {
		return err
	}
	room := s.spare[home]
	marker := &site{addr: room.next, image: home, marker: true}
	if err := e.writeTrap(s, marker); err != nil {
		return err
	}
	room.next += 2 * size
	s.spare[home], s.sites[marker.addr] = room, marker
	if err := s.patch(pointer, binary.LittleEndian.AppendUint64(nil, marker.addr)[:s.arch.WordSize], owner); err != nil {
		return err
	}
	p := s.patches[pointer]
	p.pointer = true
	s.patches[pointer] = p
	e.bind(marker, b)
	return nil
}

// hitMarker reports a call through a marker, and returns from it.
func (e *engine) hitMarker(st *stop, marker *site) bool {
	entry := st.regs.Set
	if next, ok := isa.Return(&st.regs.Set, st); ok {
		st.setPC(next)
	}
	if st.regs.Write() != nil {
		return false
	}
	e.report(st.task, marker.probes, func(h *Hit) { h.Regs, h.AfterCall = &entry, true })
	return true
}

// returnFromNull saves a thread that found a marker's pointer set, and read it again for the call.
func (st *stop) returnFromNull() bool {
	if st.regs.PC() != 0 || st.info.Code() <= 0 || !st.space().hadMarkers {
		return false
	}
	next, ok := isa.Return(&st.regs.Set, st)
	if ok {
		st.setPC(next)
	}
	return ok
}

// drainMarkers clears the markers' pointers, and goes on catching their calls until
// every thread that may have seen one set has had the time to make its call.
func (e *engine) drainMarkers() {
	const enough, patience = 2 * time.Millisecond, 5 * time.Second
	for t := range e.tasks {
		for addr, p := range t.space().patches {
			if p.pointer {
				t.space().restore(addr, p) // the patch stays known, for a child that was forked a moment ago
				t.space().hadMarkers = true
			}
		}
	}
	running := func(t *task) time.Duration {
		text, _ := os.ReadFile(procfs.Path(t.TID) + "/schedstat")
		ran, _, _ := procfs.ParseSchedstat(text)
		return ran
	}
	before := map[*task]time.Duration{}
	for t := range e.tasks {
		if t.space().hadMarkers {
			before[t] = running(t)
		}
	}
	for start := time.Now(); len(before) > 0 && time.Since(start) < patience; {
		e.serve(time.Millisecond)
		for t, ran := range before {
			stat, err := procfs.ReadStat(t.TID)
			if err != nil || stat.Dead() || stat.State == 'S' || t.Stopped || running(t)-ran > enough {
				delete(before, t)
			}
		}
	}
}
