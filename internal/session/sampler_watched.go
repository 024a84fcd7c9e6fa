package session

import (
	"math/rand/v2"
	"slices"
	"time"

	"github.com/fpstack/fpstack/internal/procfs"
	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/ptrace"
)

// A watched is a process that is being sampled, through whatever programs it executes.
type watched struct {
	pid     int
	started uint64 // tells it from a later process with the same PID; zero until it is first opened
	command string

	process *ptrace.Process // nil until the next tick opens it
	live    *live           // nil until a thread is captured, which most processes of a build never are
	threads []*sampled
	// hot is the threads that ran lately. The rest are looked at only when the process's clock says that one ran.
	hot      []*sampled
	scanning throttle

	cpu      time.Duration // the process's clock at the last tick
	cpuKnown bool
	queued   time.Duration // how long its threads have waited for a CPU since the sampler last took this
	// explained is the time of the threads that we know, and departed that of those that have exited.
	explained, departed time.Duration
	gone                bool
}

// A sampled is a thread that is being sampled.
type sampled struct {
	thread
	of      *watched
	seen    ptrace.Activity
	seenAt  time.Time // just after seen was first read
	lastRan time.Time
	isHot   bool
	gone    bool
	misses  int // stops in a row that did not come

	status   ptrace.Status
	statusAt time.Time
	wanted   bool

	account
	standing
}

// open opens the process's current program.
func (w *watched) open() error {
	process, err := ptrace.Open(w.pid)
	if err != nil {
		return err
	}
	stat, err := procfs.ReadStat(w.pid)
	if err != nil || w.started != 0 && stat.Started != w.started || process.PID() != w.pid {
		_ = process.Close()
		return ptrace.ErrGone
	}
	w.process, w.started, w.command = process, stat.Started, stat.Name
	return nil
}

// ended reports whether the process has exited, rather than executed another program.
func (w *watched) ended() bool {
	stat, err := procfs.ReadStat(w.pid)
	if err != nil || w.started != 0 && stat.Started != w.started {
		return true
	}
	status, _ := procfs.ReadStatus(w.pid)
	return stat.Dead() && status.Int("Threads") <= 1
}

// close forgets the current program.
func (w *watched) close() {
	for _, t := range w.threads {
		t.gone = true
	}
	if w.process != nil {
		_ = w.process.Close()
	}
	w.process, w.live, w.threads, w.hot, w.explained, w.departed = nil, nil, nil, nil, 0, 0
}

// refresh brings the threads' activity up to date, and returns the CPU time that the process has used since the last time.
func (w *watched) refresh(now time.Time) (used time.Duration, err error) {
	const staysHot = time.Second
	// The clock is read first, so that the hot threads explain no less than their part of it.
	cpu, exists := procfs.CPUTime(w.pid)
	if !exists {
		return 0, ptrace.ErrGone
	}
	if w.cpuKnown {
		used = max(cpu-w.cpu, 0)
	}
	w.cpu, w.cpuKnown = cpu, true
	lost := false
	w.hot = slices.DeleteFunc(w.hot, func(t *sampled) bool {
		w.look(t, now)
		lost = lost || t.gone
		t.isHot = !t.gone && now.Sub(t.lastRan) < staysHot
		return !t.isHot
	})
	if !lost && cpu <= w.explained+w.departed && w.process.ThreadCount() == len(w.threads) {
		return used, nil
	}
	const few = 32
	if len(w.threads) <= few {
		return used, w.scan(now)
	}
	w.scanning.run(10, func() { err = w.scan(now) })
	return used, err
}

// scan lists the threads if they may have changed, and looks at those that are not hot.
func (w *watched) scan(now time.Time) error {
	for _, t := range w.threads {
		if !t.isHot {
			w.look(t, now)
		}
	}
	if w.process.ThreadCount() != len(w.threads) || slices.ContainsFunc(w.threads, func(t *sampled) bool { return t.gone }) {
		if err := w.list(now); err != nil {
			return err
		}
	}
	w.explained = 0
	for _, t := range w.threads {
		w.explained += t.seen.Running
		if !t.isHot && !t.gone && t.lastRan.Equal(now) {
			t.isHot, w.hot = true, append(w.hot, t)
		}
	}
	w.departed = max(w.departed, w.cpu-w.explained)
	return nil
}

func (w *watched) list(now time.Time) error {
	listed, err := w.process.Threads()
	if err != nil {
		return err
	}
	first := w.threads == nil
	before := make(map[*ptrace.Thread]*sampled, len(w.threads))
	for _, t := range w.threads {
		before[t.Thread] = t
	}
	w.threads = make([]*sampled, 0, len(listed))
	for _, each := range listed {
		t := before[each]
		if delete(before, each); t == nil || t.gone {
			t = &sampled{thread: thread{Thread: each}, of: w}
			w.look(t, now)
			t.owed = 0 // its time until now is not ours to sample
			// Of thousands that were there before us, most are idle.
			if first && len(listed) > 1 {
				if blocked, _ := t.Blocked(); blocked {
					t.lastRan = time.Time{}
				}
			}
		}
		w.threads = append(w.threads, t)
	}
	for _, t := range before {
		t.gone = true
	}
	// So that no thread is always the last to be reached.
	rand.Shuffle(len(w.threads), func(i, j int) { w.threads[i], w.threads[j] = w.threads[j], w.threads[i] })
	return nil
}

// look notes what a thread has done since the last look.
func (w *watched) look(t *sampled, now time.Time) {
	if t.gone {
		return
	}
	activity, err := t.Activity()
	switch {
	case err != nil:
		t.gone = true
	case activity != t.seen || t.seen == ptrace.Activity{}:
		t.charge(activity.Running-t.seen.Running, activity.Queued-t.seen.Queued)
		w.explained += activity.Running - t.seen.Running
		if !t.seenAt.IsZero() {
			w.queued += activity.Queued - t.seen.Queued
		}
		t.seen, t.seenAt, t.lastRan = activity, time.Now(), now
	}
}

// readStatus reads a thread's name and state, and so whether it is wanted.
func (t *sampled) readStatus(s *sampler, now time.Time) {
	status, err := t.Status()
	if err != nil {
		return
	}
	t.split(status.User-t.status.User, status.System-t.status.System)
	t.status, t.statusAt, t.wanted = status, now, wanted(s.Thread, t.TID, status.Name)
	s.sawWanted, s.sawUnwanted = s.sawWanted || t.wanted, s.sawUnwanted || !t.wanted
	if t.TID == t.of.pid {
		t.of.command = status.Name
	}
}

func (t *sampled) task() stack.Task {
	return stack.Task{PID: t.of.pid, TID: t.TID, Command: t.of.command, Thread: t.status.Name}
}
