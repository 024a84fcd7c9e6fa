package sampler

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/fpstack/fpstack/internal/procfs"
	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/internal/target"
	"github.com/fpstack/fpstack/ptrace"
)

// A process is one that is being sampled, through whatever programs it executes.
type process struct {
	pid     int
	started uint64 // tells it from a later process with the same PID; zero until it is first opened
	command string

	handle  *ptrace.Process // nil until the next tick opens it
	live    *target.Live    // nil until a thread is captured, which most processes of a build never are
	threads []*thread
	// hot is the threads that ran lately. The rest are looked at only when the process's clock says that one ran.
	hot      []*thread
	scanning target.Throttle

	cpu      time.Duration // the process's clock at the last tick
	cpuKnown bool
	queued   time.Duration // how long its threads have waited for a CPU since the sampler last took this
	// explained is the time of the threads that we know, and departed that of those that have exited.
	explained, departed time.Duration
	gone                bool
}

// A thread is one that is being sampled.
type thread struct {
	reader  target.Thread
	of      *process
	seen    ptrace.Activity
	seenAt  time.Time // just after seen was first read
	lastRan time.Time
	isHot   bool
	gone    bool
	misses  int // stops in a row that did not come

	status      ptrace.Status
	statusAt    time.Time
	wanted      bool
	runtimeName string

	account
	standing
}

// open opens the process's current program.
func (w *process) open() error {
	handle, err := ptrace.Open(w.pid)
	if err != nil {
		return err
	}
	stat, err := procfs.ReadStat(w.pid)
	if err != nil || w.started != 0 && stat.Started != w.started || handle.PID() != w.pid {
		_ = handle.Close()
		return ptrace.ErrGone
	}
	w.handle, w.started, w.command = handle, stat.Started, stat.Name
	return nil
}

// ended reports whether the process has exited, rather than executed another program.
func (w *process) ended() bool {
	stat, err := procfs.ReadStat(w.pid)
	if err != nil || w.started != 0 && stat.Started != w.started {
		return true
	}
	status, _ := procfs.ReadStatus(w.pid)
	return stat.Dead() && status.Int("Threads") <= 1
}

// close forgets the current program.
func (w *process) close() {
	for _, t := range w.threads {
		t.gone = true
	}
	if w.handle != nil {
		_ = w.handle.Close()
	}
	w.handle, w.live, w.threads, w.hot, w.explained, w.departed = nil, nil, nil, nil, 0, 0
}

// refresh brings the threads' activity up to date, and returns the CPU time that the process has used since the last time.
func (w *process) refresh(now time.Time) (used time.Duration, err error) {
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
	w.hot = slices.DeleteFunc(w.hot, func(t *thread) bool {
		w.look(t, now)
		lost = lost || t.gone
		t.isHot = !t.gone && now.Sub(t.lastRan) < staysHot
		return !t.isHot
	})
	if !lost && cpu <= w.explained+w.departed && w.handle.ThreadCount() == len(w.threads) {
		return used, nil
	}
	const few = 32
	if len(w.threads) <= few {
		return used, w.scan(now)
	}
	w.scanning.Run(10, func() { err = w.scan(now) })
	return used, err
}

// scan lists the threads if they may have changed, and looks at those that are not hot.
func (w *process) scan(now time.Time) error {
	for _, t := range w.threads {
		if !t.isHot {
			w.look(t, now)
		}
	}
	if w.handle.ThreadCount() != len(w.threads) || slices.ContainsFunc(w.threads, func(t *thread) bool { return t.gone }) {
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

func (w *process) list(now time.Time) error {
	listed, err := w.handle.Threads()
	if err != nil {
		return err
	}
	first := w.threads == nil
	before := make(map[*ptrace.Thread]*thread, len(w.threads))
	for _, t := range w.threads {
		before[t.reader.Handle] = t
	}
	w.threads = make([]*thread, 0, len(listed))
	for _, each := range listed {
		t := before[each]
		delete(before, each)
		if t == nil || t.gone {
			t = &thread{reader: target.Thread{Handle: each}, of: w}
			w.look(t, now)
			t.owed = 0 // its time until now is not ours to sample
			// Of thousands that were there before us, most are idle.
			if first && len(listed) > 1 {
				if blocked, _ := t.reader.Handle.Blocked(); blocked {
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
func (w *process) look(t *thread, now time.Time) {
	if t.gone {
		return
	}
	activity, err := t.reader.Handle.Activity()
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
func (t *thread) readStatus(s *Sampler, now time.Time) {
	status, err := t.reader.Handle.Status()
	if err != nil {
		return
	}
	t.split(status.User-t.status.User, status.System-t.status.System)
	if s.session.Options.Thread != nil && t.of.live == nil {
		t.of.live, _ = s.session.Load(t.of.handle) // a failure is told when the thread is read
	}
	if t.of.live != nil {
		t.runtimeName = t.of.live.Program.ThreadName(t.tid())
	}
	t.status, t.statusAt, t.wanted = status, now, s.session.Options.Wants(t.tid(), status.Name, t.runtimeName)
	s.sawWanted, s.sawUnwanted = s.sawWanted || t.wanted, s.sawUnwanted || !t.wanted
	if t.tid() == t.of.pid {
		t.of.command = status.Name
	}
}

func (t *thread) task() stack.Task {
	return stack.Task{PID: t.of.pid, TID: t.tid(), Command: t.of.command, Thread: cmp.Or(t.runtimeName, t.status.Name)}
}

func (t *thread) tid() int { return t.reader.Handle.TID }
