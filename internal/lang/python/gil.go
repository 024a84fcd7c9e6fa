package python

import (
	"slices"

	"github.com/fpstack/fpstack/internal/lang"
	"github.com/fpstack/fpstack/internal/lang/interp"
	"github.com/fpstack/fpstack/internal/snapshot"
)

// After its "locked" field a GIL has a counter, then the condition variable and the mutex on which threads wait.
const gilWaitStart, gilWaitEnd = 16, 16 + 48 + 40

func includes(states []threadState, addr uint64) bool {
	return slices.ContainsFunc(states, func(s threadState) bool { return s.addr == addr })
}

// holderOf returns the thread state that holds a GIL now, or 0.
func (r *runtime) holderOf(gil uint64) uint64 {
	data, ok := r.now.Struct(gil, max(r.gil.holder, r.gil.locked)+8)
	if !ok || data.Uint32(r.gil.locked) != 1 {
		return 0
	}
	return data.Word(r.gil.holder)
}

// noteHolder records whether a thread that is about to be captured holds a GIL.
// Busy threads swap it every 5 ms, so by the end of a dump it may have moved on.
func (r *runtime) noteHolder(tid int, states []threadState) {
	for _, s := range states {
		if includes(states, r.holderOf(s.gil)) {
			r.holders.Put(s.gil, tid)
		} else if r.holders[s.gil] == tid {
			delete(r.holders, s.gil)
		}
	}
}

// describeGILs marks who holds each GIL, and who waits for it.
func (r *runtime) describeGILs(p *snapshot.Process) {
	users := map[uint64][]*snapshot.Thread{}
	for i := range p.Threads {
		t := &p.Threads[i]
		for _, s := range r.threads.of(t.TID) {
			users[s.gil] = append(users[s.gil], t)
		}
	}
	for gil, threads := range users {
		r.describeGIL(p, gil, threads)
	}
}

func (r *runtime) describeGIL(p *snapshot.Process, gil uint64, threads []*snapshot.Thread) {
	var then, now *snapshot.Thread
	var waiters []*snapshot.Thread
	state := r.holderOf(gil)
	for _, t := range threads {
		if r.waitsFor(gil, t) {
			waiters = append(waiters, t)
			continue
		}
		if t.TID == r.holders[gil] {
			then = t
		}
		if includes(r.threads.of(t.TID), state) {
			now = t
		}
	}
	// A thread that was caught in a system call may have let go just before, or have taken
	// it only since. It counts if it held the GIL both times, or if time stands still.
	var holder *snapshot.Thread
	switch {
	case then != nil && (then == now || then.Call == nil):
		holder = then
	case now != nil && (r.process.PID == 0 || now.Call == nil):
		holder = now
	}
	if holder != nil {
		holder.Holds = append(holder.Holds, "GIL")
	}
	for _, t := range waiters {
		t.Wait = &snapshot.Wait{What: "GIL", Polls: true}
		if holder == nil {
			continue
		}
		t.Wait.Owners = []snapshot.Node{snapshot.ThreadNode(holder.TID)}
		t.Wait.Recheck = func() bool {
			now, blocked := p.BlockedNow(t.TID)
			waiting := blocked && r.inGIL(gil, now.Args[0]) || t.Call != nil && p.StillInCall(t)
			return waiting && includes(r.threads.of(holder.TID), r.holderOf(gil))
		}
	}
}

// inGIL reports whether addr is a word on which threads wait for this GIL.
func (r *runtime) inGIL(gil, addr uint64) bool {
	at := addr - gil - r.gil.locked
	return at >= gilWaitStart && at < gilWaitEnd
}

func (r *runtime) waitsFor(gil uint64, t *snapshot.Thread) bool {
	// A waiter wakes every 5 ms, and musl's waiters sleep on words of their own.
	return (t.In("futex") || t.In("restart_syscall")) && r.inGIL(gil, t.Call.Args[0]) || r.seen[t.TID].takingGIL
}

// takingGIL reports whether a stack is in take_gil, above any Python code.
func (r *runtime) takingGIL(frames []lang.Frame) bool {
	for i := range frames {
		part := r.natives.PartOf(&frames[i])
		if part.Role == interp.Loop || part.Symbol == "take_gil" {
			return part.Role != interp.Loop
		}
	}
	return false
}
