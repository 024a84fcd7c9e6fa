package engine

import (
	"math/bits"
	"slices"
	"time"

	"github.com/fpstack/fpstack/internal/patch/handler"
	"github.com/fpstack/fpstack/internal/procfs"
	"github.com/fpstack/fpstack/internal/tracee"
	"github.com/fpstack/fpstack/regs"
)

// threads is how the handlers of a space know its threads.
type threads struct {
	byLocalID map[int]*task
	byPointer map[uint64][]*task
	drained   time.Time
	damaged   int
}

// inProcess is what a task has to do with the handler.
type inProcess struct {
	localID int    // as its own PID namespace has it
	pointer uint64 // its thread pointer
	slot    *handler.Slot
	// low and high are the stack that its slot may copy, and misses counts the hits that have waited for want of one.
	low, high  uint64
	goroutines bool
	misses     uint
	// waiting is its request, while that is kept for work that is due.
	waiting *handler.Request
	// due is the work for its next interrupt, where it can make calls for us.
	due []func()
}

func (e *engine) taskWithLocalID(s *space, id int) *task {
	if s.byLocalID[id] != nil {
		return s.byLocalID[id]
	}
	for t := range e.tasks {
		if t.space() == s {
			e.localIDOf(t)
		}
	}
	return s.byLocalID[id]
}

func (e *engine) localIDOf(t *task) int {
	if t.localID == 0 {
		status, _ := procfs.ReadStatus(t.TID)
		ids := append([]int{t.TID}, status.Ints("NSpid")...)
		t.localID = ids[len(ids)-1]
		t.space().byLocalID[t.localID] = t
	}
	return t.localID
}

// learnPointer is for a new thread at its first stop.
func (e *engine) learnPointer(t *task) {
	var r tracee.Registers
	if e.reading[t.space()] && r.Read(t.TID) == nil {
		t.space().notePointer(t, r.ThreadPointer())
	}
}

// notePointer records a task's thread pointer. Tasks that share one are known by their IDs, as after a vfork.
func (s *space) notePointer(t *task, pointer uint64) {
	if t.pointer == pointer {
		return
	}
	for _, tp := range []uint64{t.pointer, pointer} {
		sharers := slices.DeleteFunc(s.byPointer[tp], func(other *task) bool { return other == t })
		for _, other := range sharers {
			s.unkey(other)
		}
		s.byPointer[tp] = sharers
		if len(sharers) == 0 {
			delete(s.byPointer, tp)
		}
	}
	t.pointer = pointer
	if pointer != 0 {
		s.byPointer[pointer] = append(s.byPointer[pointer], t)
	}
}

// unkey makes a task wait at its next hit.
func (s *space) unkey(t *task) {
	if t.slot != nil {
		s.patcher.Buffer.SetKey(t.slot, 0)
	}
}

// unkeyAll makes every thread wait at its next hit, where the observer sees its name.
func (s *space) unkeyAll() {
	for _, t := range s.byLocalID {
		s.unkey(t)
	}
}

// forgetStacks has each thread wait at its next hit, and ask again whether a copy of its stack will do.
func (e *engine) forgetStacks(s *space) {
	for _, t := range s.byLocalID {
		if t.slot != nil {
			t.slot.SetStack(0, 0, false)
			t.low, t.high, t.goroutines, t.misses = 0, 0, false, 0
			s.unkey(t)
		}
	}
}

// giveSlot lets a task that is waiting record its next hits by itself, as far as that is safe.
func (e *engine) giveSlot(a *arrival) {
	t, s := a.task, a.space()
	if t.slot == nil {
		t.slot = s.patcher.Buffer.NewSlot(t, t.localID)
	}
	if t.slot == nil {
		return
	}
	key, _ := a.regs.Get(regs.ThreadPointer)
	if key != 0 {
		s.notePointer(t, key)
	}
	if key%2 != 0 || key == 0 || len(s.byPointer[key]) > 1 || t.PID != s.process.PID() {
		key = handler.KeyOfTID(t.localID)
	}
	if key != t.slot.Key() {
		s.patcher.Buffer.SetKey(t.slot, key)
	}
	sp := a.regs.SP()
	if len(a.site.probes) == 0 || a.site.inGo && t.goroutines || !a.site.inGo && sp >= t.low && sp < t.high || t.process.unwatched {
		return
	}
	t.misses++
	if bits.OnesCount(t.misses) == 1 {
		e.offerStack(a)
	}
}

// offerStack finds out how much of a task's stack the handler must copy, if that is its own and so stays mapped.
func (e *engine) offerStack(a *arrival) {
	const outermostFrame = 256
	t, s, sp := a.task, a.space(), a.regs.SP()
	var end uint64
	e.observe(func() { end = e.Observer.StackEnd(e.newHit(a, a.site.probes[0])) })
	switch {
	case end == 0 || a.site.probes[0].point.CalledBack:
		return
	case a.site.inGo:
		t.goroutines = true
	default:
		mappings, _ := s.process.Mappings()
		m := mappings.Find(sp)
		if m == nil || end < sp || end > m.End || m.Path != "[stack]" && (t.pointer < end || t.pointer >= m.End) {
			return
		}
		t.low, t.high = m.Start, min(max(end+outermostFrame, t.high), m.End)
	}
	t.misses = 0
	t.slot.SetStack(t.low, t.high, t.goroutines)
}

// dropThread is for a task that has ended, or is let go.
func (e *engine) dropThread(t *task) {
	s := t.space()
	if !e.reading[s] {
		return
	}
	if t.slot != nil {
		e.drain(s)
		e.takeFiltered(t)
		s.patcher.Buffer.FreeSlot(t.slot)
		t.slot = nil
	}
	if t.localID != 0 {
		s.patcher.Buffer.Withdraw(t.localID)
		delete(s.byLocalID, t.localID)
	}
	s.notePointer(t, 0)
}

func (e *engine) takeFiltered(t *task) {
	if filtered := t.slot.TakeFiltered(); !t.process.unwatched {
		e.Filtered += filtered
	}
}

// stopReading is the end of a space's buffer.
func (e *engine) stopReading(s *space) {
	if !e.reading[s] {
		return
	}
	for _, t := range s.byLocalID {
		if t.slot != nil {
			e.takeFiltered(t)
		}
		t.slot, t.waiting = nil, nil
	}
	delete(e.reading, s)
	s.patcher.Close()
}
