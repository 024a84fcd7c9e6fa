package sampler

import (
	"cmp"
	"errors"
	"time"

	"github.com/fpstack/fpstack/internal/procfs"
	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/internal/target"
	"github.com/fpstack/fpstack/ptrace"
)

// A thread is one that is being sampled.
type thread struct {
	reader target.Thread
	of     *process
	gone   bool
	misses int // stops in a row that did not come

	seen    ptrace.Activity
	seenAt  time.Time // just after seen was first read
	lastRan time.Time
	hot     bool // it is looked at in every tick
	fresh   bool // it became hot in this tick
	idle    bool // it was blocked at the last look, and has not run since

	status      ptrace.Status
	statusAt    time.Time
	runtimeName string
	wanted      bool

	load      load
	account   account
	uncounted int64 // turns that the kernel is known to have left out of its activity

	standing    standing
	waitedShare float64 // of a sample, that is owed to waiting for a CPU
}

func (t *thread) tid() int { return t.reader.Handle.TID }

func (t *thread) task() stack.Task {
	return stack.Task{PID: t.of.pid, TID: t.tid(), Command: t.of.command, Title: t.of.title, Thread: cmp.Or(t.runtimeName, t.status.Name)}
}

// look notes what a thread has done since the last look, and reports whether that is anything.
func (s *Sampler) look(t *thread) bool {
	if t.gone {
		return false
	}
	activity, err := t.reader.Handle.Activity()
	if err != nil {
		t.gone = true
		return false
	}
	if activity == t.seen && activity != (ptrace.Activity{}) {
		return false
	}
	now, ran := time.Now(), activity.Running-t.seen.Running
	if t.seenAt.IsZero() {
		t.load.add(0, t.seen, activity)
	} else {
		t.load.add(now.Sub(t.seenAt), t.seen, activity)
		s.queued += activity.Queued - t.seen.Queued
	}
	if t.hot && !s.options.Wall && (t.wanted || s.session.Options.Thread == nil) {
		s.charge(t, ran)
	}
	if !t.load.notable() {
		t.of.light.ran += ran
	}
	t.of.explained += ran
	t.seen, t.seenAt, t.lastRan, t.idle = activity, now, s.now, false
	return true
}

// lookIfClockMoved is look for a thread that is of interest only once it has left a CPU. For
// a process of one thread the clock then tells as much, and takes no descriptor.
func (s *Sampler) lookIfClockMoved(t *thread) bool {
	if w := t.of; len(w.threads) == 1 && len(s.processes) > fewThreads {
		if cpu, exists := procfs.CPUTime(w.pid); exists && cpu == w.explained+w.departed {
			return false
		}
	}
	return s.look(t)
}

// selects reports whether a thread passes the --thread filter. Threads name themselves at any time, but mostly at once.
func (s *Sampler) selects(t *thread) bool {
	const young = 20 * time.Millisecond
	stale := max(250*time.Millisecond, 25*s.clock.period)
	if s.now.Sub(t.statusAt) > stale || t.seen.Running < young && t.lastRan.After(t.statusAt) && len(s.visits.threads) <= mostReads {
		s.readStatus(t)
	}
	return t.wanted
}

// readStatus reads a thread's names and state, and so whether it is wanted.
func (s *Sampler) readStatus(t *thread) {
	status, err := t.reader.Handle.Status()
	if err != nil {
		return
	}
	w, options := t.of, &s.session.Options
	if options.Thread != nil && w.live == nil {
		w.live, _ = s.session.Load(w.handle) // a failure is told when the thread is read
	}
	if w.live != nil {
		t.runtimeName = w.live.Program.ThreadName(t.tid())
	}
	t.status, t.statusAt, t.wanted = status, s.now, options.Wants(t.tid(), status.Name, t.runtimeName)
	s.sawWanted, s.sawUnwanted = s.sawWanted || t.wanted, s.sawUnwanted || !t.wanted
	if t.tid() == w.pid {
		w.command = status.Name
		// A title may change with every request, so it is read ever more seldom.
		w.looks++
		if w.looks&(w.looks-1) == 0 {
			w.title = procfs.Title(w.pid)
		}
	}
}

// read captures a thread into s.reading.
func (s *Sampler) read(t *thread, how target.Approach) (err error) {
	const persistent = 5
	w := t.of
	if w.live == nil {
		w.live, err = s.session.Load(w.handle)
		s.readStatus(t) // now with the runtime's name for it
	}
	if err == nil {
		err = w.live.Read(&t.reader, how, s.stop, &s.reading)
	}
	t.misses++
	if !errors.Is(err, ptrace.ErrNoStop) {
		t.misses = 0
	}
	switch {
	case t.misses > 0 && t.misses < persistent: // it went into an uninterruptible wait just then
	case err == nil, errors.Is(err, target.ErrUnwanted), errors.Is(err, target.ErrStale), errors.Is(err, ptrace.ErrGone), errors.Is(err, ptrace.ErrDying), errors.Is(err, ptrace.ErrInspected):
	case s.Unread.Has(t.tid()): // only its first cause is kept, and finding one takes long
	default:
		s.Unread.Note(w.pid, t.tid(), err)
	}
	return err
}
