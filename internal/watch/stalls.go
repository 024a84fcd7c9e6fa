package watch

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/fpstack/fpstack/internal/lang"
	"github.com/fpstack/fpstack/internal/sampler"
	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/internal/syscalls"
	"github.com/fpstack/fpstack/internal/target"
	"github.com/fpstack/fpstack/ptrace"
	"github.com/fpstack/fpstack/unwind"
)

// A stall is a thread that usually returns to an idle wait and has not for too long, or one that has waited that long for a lock.
//
// A wait is idle if threads keep coming back to it, or if it is for events or connections. Once a thread is seen
// elsewhere, it is read at every tick, and more often as the limit nears, so that a short return is not missed.

type stalls struct {
	watcher *watcher
	threads map[int]*thread
	waits   lang.Cache[uint64, *wait] // by the ID of the stack
	tick    int64                     // the sampler's count at the last check
	round   int64
	urgent  bool // a thread is stalled, or soon may be
}

// A wait is a stack in which threads were seen waiting.
type wait struct {
	visits  int
	stalled bool // it has been an incident, so it never counts as idle
	notLock bool
}

type thread struct {
	handle sampler.Thread
	round  int64 // in which it was last listed
	system bool  // it is a runtime's own

	activity   ptrace.Activity
	changedAt  time.Time // when that was last seen to change
	busy       bool
	readAt     time.Time
	readAs     ptrace.Activity
	path       path  // at the last reading
	wait       *wait // nil if it was running then
	mayBeLock  bool
	idle       path
	idleInLoop bool // its idle wait is for events, so it should wait nowhere else

	away     time.Time // since when it has been on this errand; zero if it is on none
	errand   errand
	samples  []sample  // of the errand, until they go to an incident
	incident *incident // nil unless it is stalled
}

// The reads that one check may spend on threads that look suspect, and on learning the ways of the others.
const mostSuspects, mostOthers = 24, 2

func (st *stalls) check(now time.Time) {
	s := st.watcher.control.Sampler
	newTick := s.Ticks() != st.tick
	if !newTick && !st.urgent {
		return
	}
	st.tick, st.urgent = s.Ticks(), false
	var suspects, others []*thread
	for _, t := range st.list(now) {
		limit := st.watcher.options.Stall
		unread := t.readAs != t.activity
		switch {
		case t.system:
		case t.incident != nil && now.Sub(t.readAt) < t.incident.pace(now):
		case t.incident != nil, !t.away.IsZero() && (newTick || now.Sub(t.away) > limit/2):
			suspects = append(suspects, t)
		case !newTick:
		case unread && (t.busy && t.idle != nil || now.Sub(t.changedAt) > limit*3/4):
			suspects = append(suspects, t)
		case unread && (t.idle != nil || !t.busy || now.Sub(t.readAt) > limit):
			others = append(others, t)
		}
	}
	longestUnread := func(a, b *thread) int { return a.readAt.Compare(b.readAt) }
	slices.SortFunc(suspects, longestUnread)
	slices.SortFunc(others, longestUnread)
	for _, t := range slices.Concat(suspects[:min(len(suspects), mostSuspects)], others[:min(len(others), mostOthers)]) {
		st.read(t, time.Now())
	}
	for _, t := range st.threads {
		st.judge(t, now)
	}
}

// list brings the threads up to date with the sampler's.
func (st *stalls) list(now time.Time) (threads []*thread) {
	if st.threads == nil {
		st.threads = map[int]*thread{}
	}
	st.round++
	for handle := range st.watcher.control.Sampler.Threads() {
		t := st.threads[handle.TID()]
		if t == nil || t.handle != handle {
			st.forget(handle.TID(), now)
			t = &thread{handle: handle, changedAt: now}
			st.threads[handle.TID()] = t
		}
		if activity := handle.Activity(); activity != t.activity {
			t.busy = activity.Running+activity.Queued-t.activity.Running-t.activity.Queued > now.Sub(t.changedAt)/2
			t.activity, t.changedAt = activity, now
		}
		t.round, threads = st.round, append(threads, t)
	}
	for tid, t := range st.threads {
		if t.round != st.round {
			st.forget(tid, now)
		}
	}
	return threads
}

func (st *stalls) forget(tid int, now time.Time) {
	if t := st.threads[tid]; t != nil {
		t.comeBack(now)
		delete(st.threads, tid)
	}
}

// comeBack ends a thread's errand, and its part in an incident.
func (t *thread) comeBack(at time.Time) {
	if t.incident != nil {
		t.incident.leave(at)
	}
	t.away, t.errand, t.samples, t.incident = time.Time{}, errand{}, nil, nil
}

func (st *stalls) read(t *thread, now time.Time) {
	r, state, err := t.handle.Read(st.watcher.control.Stop)
	last, moved := t.readAt, t.readAs != t.activity
	t.readAt, t.readAs = now, t.activity
	if err != nil {
		return
	}
	// Whatever has changed did so between the last two looks, or before the thread came to rest.
	changed := now.Add(-min(now.Sub(last), st.watcher.options.Stall/2) / 2)
	if t.handle.Blocked() && t.changedAt.Before(changed) {
		changed = t.changedAt
	}
	before, lockWait := t.path, t.incident != nil && t.away.IsZero()
	t.path = pathOf(r.Frames)
	idle := st.noteWait(t, r, moved)
	switch e, related := errandOf(r, t.path, t.idle); {
	case lockWait && slices.Equal(before, t.path):
	case lockWait, idle, !related, r.End.Reason != unwind.Root:
		t.comeBack(changed)
	case t.away.IsZero() || e != t.errand && e != errand{} && t.errand != errand{}:
		t.comeBack(changed)
		t.away, t.errand = changed, e
	case e != errand{}:
		t.errand = e
	}
	if t.incident != nil || !t.away.IsZero() || t.mayBeLock {
		t.keep(r, state, now)
	}
}

// noteWait learns from a reading where the thread waits, and reports whether it is idle now.
func (st *stalls) noteWait(t *thread, r *target.Reading, moved bool) (idle bool) {
	const habit = 3 // visits
	call := r.Call()
	t.wait, t.mayBeLock = nil, false
	if call == nil || !t.handle.Blocked() && !call.Sleeps() {
		return false
	}
	id := t.path.id()
	t.wait = cmp.Or(st.waits[id], &wait{})
	st.waits.Put(id, t.wait)
	if moved && t.away.IsZero() || moved && t.errand == (errand{}) {
		t.wait.visits++
	}
	name := syscalls.Name(call.Arch, call.Number)
	t.mayBeLock = t.handle.Blocked() && !t.wait.notLock && (strings.HasPrefix(name, "futex") || name == "flock" || strings.HasPrefix(name, "fcntl"))
	forEvents := strings.HasPrefix(name, "epoll_")
	idle = forEvents || strings.HasPrefix(name, "accept") || t.wait.visits >= habit && !t.wait.stalled && !t.idleInLoop
	if idle && r.End.Reason == unwind.Root && (t.idle == nil || forEvents && !t.idleInLoop || len(t.path) < len(t.idle) && forEvents == t.idleInLoop) {
		t.idle, t.idleInLoop = t.path, forEvents
	}
	return idle
}

// judge raises an incident for a thread whose time is up.
func (st *stalls) judge(t *thread, now time.Time) {
	limit := st.watcher.options.Stall
	away := !t.away.IsZero()
	st.urgent = st.urgent || t.incident != nil && t.incident.pace(now) == 0 || t.incident == nil && away && now.Sub(t.away) > limit/2
	waitedLong := t.mayBeLock && !t.wait.notLock && t.readAs == t.activity && now.Sub(t.changedAt) >= limit
	if t.incident != nil || t.system || !waitedLong && (!away || t.readAt.Sub(t.away) < limit) {
		return
	}
	since := t.changedAt
	if away {
		since = t.away
	}
	process, found := st.watcher.incidents.evidence(t.handle.Task(), since)
	switch {
	case found == nil:
		t.comeBack(now)
		t.mayBeLock = false
	case waitedLong && isLock(found.Wait):
		t.away = time.Time{}
		st.watcher.incidents.stalled(t, since, process, found)
	case found.System && !waitedLong:
		t.comeBack(now)
		t.system = true
	case away && !found.System && t.readAt.Sub(t.away) >= limit:
		if t.wait != nil {
			t.wait.stalled = true
		}
		st.watcher.incidents.stalled(t, since, process, found)
	default:
		t.wait.notLock = true
	}
}

func isLock(w *stack.Wait) bool {
	return w != nil && slices.Contains([]stack.WaitKind{"", stack.WaitMutex, stack.WaitRWLock, stack.WaitFileLock}, w.Kind)
}

// A sample is a reading that is kept in case it proves to be of an incident.
type sample struct {
	at     time.Time
	state  string
	frames []lang.Frame
	end    unwind.Reason
}

func (t *thread) keep(r *target.Reading, state string, now time.Time) {
	const mostSamples = 64
	s := sample{now, state, slices.Clone(r.Frames), r.End.Reason}
	switch {
	case t.incident != nil:
		t.incident.add(t, s)
	case t.away.IsZero():
		t.samples = append(t.samples[:0], s)
	case len(t.samples) < mostSamples:
		t.samples = append(t.samples, s)
	}
}

// dropSamples lets go of frames, which point into the session's caches.
func (st *stalls) dropSamples() {
	for _, t := range st.threads {
		t.samples, t.readAs = nil, ptrace.Activity{}
	}
}
