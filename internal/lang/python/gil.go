package python

import (
	"slices"
	"strings"

	"github.com/fpstack/fpstack/internal/stack"
)

// After its "locked" field a GIL has a counter, then the condition variable and the mutex on which threads wait.
const gilWaitStart, gilWaitEnd = 16, 16 + 48 + 40

func includes(states []threadState, addr uint64) bool {
	return slices.ContainsFunc(states, func(s threadState) bool { return s.addr == addr })
}

// holderOf returns the thread state that holds a GIL now, or 0.
func (r *runtime) holderOf(gil uint64) uint64 {
	data := r.namer.now.bytes(gil, max(r.gil.holder, r.gil.locked)+8)
	if data == nil || word32(data, r.gil.locked) != 1 {
		return 0
	}
	return word(data, r.gil.holder)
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

// Annotate implements [lang.Annotator]: it marks who holds each GIL, and who waits for it.
func (r *runtime) Annotate(p *stack.Process) {
	users := map[uint64][]*stack.Thread{}
	for i := range p.Threads {
		t := &p.Threads[i]
		for _, s := range r.threads.of(t.TID) {
			users[s.gil] = append(users[s.gil], t)
		}
	}
	for gil, threads := range users {
		r.annotateGIL(gil, threads)
	}
}

func (r *runtime) annotateGIL(gil uint64, threads []*stack.Thread) {
	var then, now *stack.Thread
	var waiters []*stack.Thread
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
	var holder *stack.Thread
	switch {
	case then != nil && (then == now || then.Syscall == nil):
		holder = then
	case now != nil && (r.process.PID == 0 || now.Syscall == nil):
		holder = now
	}
	owner := 0
	if holder != nil {
		holder.Holds, owner = append(holder.Holds, "GIL"), holder.TID
	}
	for _, t := range waiters {
		t.Wait = &stack.Wait{What: "GIL", Owner: owner}
	}
}

func (r *runtime) waitsFor(gil uint64, t *stack.Thread) bool {
	if call := t.Syscall; call != nil && (call.Name == "futex" || call.Name == "restart_syscall") {
		if at := uint64(call.Args[0]) - gil - r.gil.locked; at >= gilWaitStart && at < gilWaitEnd {
			return true
		}
	}
	// A waiter wakes every 5 ms, and musl's waiters sleep on words of their own.
	for _, f := range t.Frames {
		if f.Lang == stack.Python {
			break
		}
		if f.Function == "take_gil" || strings.HasPrefix(f.Function, "take_gil.") {
			return true
		}
	}
	return false
}
