package sampler

import (
	"errors"
	"slices"
	"time"

	"github.com/fpstack/fpstack/internal/access"
	"github.com/fpstack/fpstack/internal/procfs"
	"github.com/fpstack/fpstack/internal/target"
	"github.com/fpstack/fpstack/ptrace"
)

// A process is one that is being sampled, through whatever programs it executes.
type process struct {
	pid     int
	started uint64 // tells it from a later process with the same PID; zero until it is first opened
	command string
	title   string
	looks   int // at its main thread's name

	handle  *ptrace.Process // nil until the next tick opens it
	live    *target.Live    // nil until a thread is captured, which most processes of a build never are
	threads []*thread
	stale   bool // one of them has exited
	// hot is the threads that ran lately. The rest are scanned only when the process's clock says that one ran.
	hot     []*thread
	scan    scan
	listing target.Throttle

	cpu         time.Duration // the process's clock when it was last read
	cpuKnown    bool
	refreshedAt time.Time
	heldUp      time.Duration // since then
	light       light
	// explained is the time of the threads that we know, and departed that of those that have exited.
	explained, departed time.Duration
	calls               callBudget
	gone                bool
}

// alwaysHot is how many threads can all be looked at in every tick, and each have its own account.
const alwaysHot = 16

// manyThreads is where it pays to look at some of them less often.
const manyThreads = 32

// staysHot is how long a thread that has run is expected to run again.
const staysHot = time.Second

// light is the CPU time of a process's threads that each use very little.
type light struct {
	ran   time.Duration
	since time.Time
	// ignored says that together they use so little that to sample them would cost more. Their time shows as not sampled.
	ignored bool
}

func (l *light) review(now time.Time) {
	if span := now.Sub(l.since); span > time.Second {
		*l = light{since: now, ignored: l.ran < span/25}
	}
}

// A scan is a pass over the threads that are not hot, which may take several ticks.
type scan struct {
	left  int           // threads
	cpu   time.Duration // the process's clock when it began
	began time.Time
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
	w.title, w.looks = "", 0
	if !w.cpuKnown {
		w.calls.system = systemTime(w.pid)
	}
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

// drop forgets a process's program; and the process too, unless it has executed another.
func (s *Sampler) drop(w *process, forever bool) {
	if w.live != nil {
		s.Notes.Add(w.live.Program.Finish()...)
	}
	for _, t := range w.threads {
		t.gone = true
		s.settle(&t.account)
	}
	if w.handle != nil {
		_ = w.handle.Close()
	}
	s.threads -= len(w.threads)
	w.handle, w.live, w.threads, w.hot, w.scan, w.explained, w.departed = nil, nil, nil, nil, scan{}, 0, 0
	if forever && !w.gone {
		w.gone = true
		s.exitedCPU += w.cpu
		delete(s.byPID, w.pid)
	}
}

// refresh brings a process up to date, or drops it.
func (s *Sampler) refresh(w *process) {
	if w.gone {
		return
	}
	if len(w.threads) > manyThreads && s.now.Sub(w.refreshedAt) < w.refreshEvery(s.now) {
		s.lookAtHot(w)
		return
	}
	w.refreshedAt, w.heldUp = s.now, 0
	// The clock is read first, so that the hot threads explain no less than their part of it.
	cpu, exists := procfs.CPUTime(w.pid)
	if exists && cpu == w.cpu && w.handle != nil && w.scan.left == 0 && len(s.processes) > fewThreads && !slices.ContainsFunc(w.hot, isSteady) {
		s.coolDown(w)
		return
	}
	if w.handle != nil && !w.handle.Alive() {
		s.drop(w, false)
	}
	var err error
	switch {
	case !exists:
		err = ptrace.ErrGone
	case w.handle == nil:
		err = w.open()
	}
	if err == nil {
		s.noteCPU(w, cpu)
		err = s.refreshThreads(w)
	}
	if err == nil {
		return
	}
	ended := w.ended()
	if !ended && !errors.Is(err, ptrace.ErrGone) {
		s.Notes.Add("left out: " + access.Explain(w.pid, err).Error())
	}
	// A refusal is for one program, but asking again at every tick would cost more than the samples.
	s.drop(w, ended || !errors.Is(err, ptrace.ErrGone))
}

// isSteady is true of a thread that may have been on a CPU for a while before its process's clock shows it.
func isSteady(t *thread) bool { return t.load.steady() && !t.idle }

func (s *Sampler) noteCPU(w *process, cpu time.Duration) {
	if w.cpuKnown && cpu > w.cpu {
		s.Used += cpu - w.cpu
		s.commandOf(w).used += cpu - w.cpu
	}
	w.cpu, w.cpuKnown = cpu, true
}

// coolDown takes the threads that have exited or been idle for long out of the hot ones.
func (s *Sampler) coolDown(w *process) {
	w.hot = slices.DeleteFunc(w.hot, func(t *thread) bool {
		t.fresh = false
		t.hot = !t.gone && (s.threads <= alwaysHot || s.now.Sub(t.lastRan) < staysHot && (t.load.notable() || !w.light.ignored))
		return !t.hot
	})
}

// heat has a thread that has run looked at in every tick. Of very many, only those that run much are.
func (w *process) heat(t *thread) {
	const mostHot = 128
	if !t.hot && !t.gone && (len(w.hot) < mostHot && !w.light.ignored || t.load.notable()) {
		t.hot, t.fresh, w.hot = true, true, append(w.hot, t)
	}
}

func (s *Sampler) lookAtHot(w *process) {
	for _, t := range w.hot {
		s.look(t)
		w.stale = w.stale || t.gone
	}
	s.coolDown(w)
}

func (s *Sampler) refreshThreads(w *process) (err error) {
	s.lookAtHot(w)
	switch {
	case !w.stale && w.handle.ThreadCount() == len(w.threads):
	case len(w.threads) <= manyThreads:
		err = s.list(w)
	default:
		w.listing.Run(10, func() { err = s.list(w) })
	}
	s.scanCold(w)
	if s.options.Thrift > 0 && len(w.threads) > manyThreads {
		w.light.review(s.now)
	}
	return err
}

// scanCold looks at the threads that are not hot, if the others do not explain the process's clock.
// Thousands take longer than a period, so it stops when its time is up, and goes on in the next tick.
func (s *Sampler) scanCold(w *process) {
	const batch = 32
	if w.scan.left == 0 {
		if w.cpu <= w.explained+w.departed || w.light.ignored && s.now.Sub(w.scan.began) < s.options.Thrift {
			return
		}
		w.scan = scan{len(w.threads), w.cpu, s.now}
	}
	deadline := time.Now().Add(s.clock.period / 8)
	for w.scan.left = min(w.scan.left, len(w.threads)); w.scan.left > 0; {
		w.scan.left--
		if t := w.threads[w.scan.left]; !t.hot {
			if s.look(t) {
				w.heat(t)
			}
			w.stale = w.stale || t.gone
		}
		if w.scan.left%batch == 0 && w.scan.left > 0 && time.Now().After(deadline) {
			return
		}
	}
	w.departed = max(w.departed, w.scan.cpu-w.explained)
}

// list finds the threads that have come and gone.
func (s *Sampler) list(w *process) error {
	listed, err := w.handle.Threads()
	if err != nil {
		return err
	}
	s.threads += len(listed) - len(w.threads)
	first := w.threads == nil
	known := make(map[*ptrace.Thread]*thread, len(w.threads))
	for _, t := range w.threads {
		known[t.reader.Handle] = t
	}
	w.threads, w.stale = make([]*thread, 0, len(listed)), false
	for _, handle := range listed {
		t := known[handle]
		if t != nil && !t.gone {
			delete(known, handle)
		} else {
			t = &thread{reader: target.Thread{Handle: handle}, of: w}
			s.look(t)
			// Of thousands that were there before us, most are idle.
			if first && len(listed) > fewThreads {
				t.idle, _ = handle.Blocked()
			}
			if !t.idle {
				w.heat(t)
			}
		}
		w.threads = append(w.threads, t)
	}
	for _, t := range known {
		t.gone = true
		s.settle(&t.account)
		w.explained -= t.seen.Running
		w.departed += t.seen.Running
	}
	return nil
}
