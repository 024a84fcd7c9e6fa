package session

import (
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/fpstack/fpstack/internal/access"
	"github.com/fpstack/fpstack/internal/follow"
	"github.com/fpstack/fpstack/internal/jobs"
	"github.com/fpstack/fpstack/internal/procfs"
	"github.com/fpstack/fpstack/internal/tracee"
	"github.com/fpstack/fpstack/ptrace"
)

// An attached follows a launched command's whole tree, so that no process or crash is missed.
type attached struct {
	*launched
	tracer  *follow.Tracer
	running bool // the command has been executed
	hazards access.Hazards
	crashed map[int]bool // by PID
}

func (l *launched) attached(title string) (err error) {
	a := &attached{launched: l, crashed: map[int]bool{}}
	tracee.OnOwnThread(func(thread *tracee.Thread) {
		a.tracer = follow.New(thread, a)
		a.tracer.Slept = a.slept
		if err = a.tracer.Add(l.child.PID, l.child.PID); err != nil {
			err = access.ExplainLaunch(l.child.PID, err)
			l.child.Abandon()
			return
		}
		l.stop, l.job.Stopped = a.hold, a.tracer.AllStopped(l.child.PID)
		l.child.Release()
		l.start(title)
		err = a.serve()
	})
	l.cost.repaired += a.tracer.Repaired
	l.cost.disturbed += a.tracer.Disturbed
	if err == nil && !a.running {
		err = l.child.ExecError()
	}
	return err
}

func (a *attached) serve() error {
	for !a.exited && !a.over() {
		if a.running { // until then the child is a copy of us
			a.dumpIfOverdue(a.tree, a.hold)
		}
		if _, err := a.tracer.Serve(a.nextLook()); err != nil {
			return err
		}
		for more := a.begin(); more; {
			more = a.step()
			a.serveWaiting()
		}
	}
	a.serveWaiting() // the kernel would pass these on when we leave, but repair no call
	return nil
}

// serveWaiting handles the events that have come already. A storm of them must not keep us from sampling.
func (a *attached) serveWaiting() {
	const most = 64
	for range most {
		if served, _ := a.tracer.Serve(time.Time{}); !served {
			return
		}
	}
}

// tree includes the newest children, whose first event is still to be served.
func (a *attached) tree() []int {
	pids := a.tracer.Processes()
	slices.Sort(pids)
	return append(pids, procfs.Descendants(pids)...)
}

// hold is the stopper of a thread that is attached already. The tracer repairs and counts its calls.
func (a *attached) hold(t *ptrace.Thread, c *ptrace.Capture) error {
	if task := a.tracer.Task(t.TID); task != nil && a.crashed[task.PID] {
		return ptrace.ErrGone // an interrupt would cut short the core that it is writing
	}
	if status, _ := t.Status(); status.Dying { // a seccomp filter kills with no event before the core
		return ptrace.ErrDying
	}
	return a.capture(t, c, true)
}

func (a *attached) capture(t *ptrace.Thread, c *ptrace.Capture, resume bool) (err error) {
	c.Prepare()
	start := time.Now()
	if failure := a.tracer.Hold(t.TID, func() bool {
		err = t.ReadStopped(c)
		return resume
	}); failure != nil {
		return failure
	}
	c.Pause = time.Since(start)
	return err
}

// slept is the time since the sampler last saw a thread run, if it has only woken since.
func (a *attached) slept(task *follow.Task) time.Duration {
	const waking = 500 * time.Microsecond
	w := a.byPID[task.PID]
	if w == nil {
		return 0
	}
	for _, t := range w.threads {
		if t.TID != task.TID {
			continue
		}
		if now, err := t.Activity(); err == nil && now.Turns == t.seen.Turns+1 && now.Running-t.seen.Running < waking {
			// Time that it waited for us or for a CPU may have come before the call, and must not shorten it.
			return max(min(time.Since(t.seenAt), time.Since(task.Resumed))-(now.Queued-t.seen.Queued)-waking, 0)
		}
	}
	return 0
}

// Started implements [follow.Observer].
func (a *attached) Started(t *follow.Task, parent int) {
	if parent != 0 {
		a.watch(t.PID, true)
	}
}

// Execed implements [follow.Observer].
func (a *attached) Execed(t *follow.Task) {
	a.running = true
	a.drop(a.watch(t.PID, true), false)
	if hazard := a.hazards.Of(t.PID); hazard != "" {
		a.warn(hazard + "; --no-attach samples without staying attached")
	}
}

// Signalled implements [follow.Observer].
func (a *attached) Signalled(t *follow.Task, signal unix.Signal) {
	a.job.Saw(signal)
	if t.PID == a.child.PID && jobs.Stops(signal) && sentBy(t.TID) == t.PID {
		a.job.StoppedItself(signal)
	}
	if a.running && !a.crashed[t.PID] && follow.CanCrash(signal) && follow.DispositionOf(t.TID, signal) == follow.Crashes {
		a.crashed[t.PID] = true
		a.reportCrash(t)
	}
}

// Exited implements [follow.Observer].
func (a *attached) Exited(t *follow.Task, status int) {
	if t.TID != t.PID {
		return
	}
	delete(a.crashed, t.PID)
	if w := a.byPID[t.PID]; w != nil {
		a.drop(w, true)
	}
	if t.PID == a.child.PID {
		a.exited, a.status = true, status
	}
}

func sentBy(tid int) int {
	var info tracee.Siginfo
	_ = info.Read(tid)
	return info.Sender()
}

// reportCrash dumps a process whose thread is about to get a fatal signal.
func (a *attached) reportCrash(t *follow.Task) {
	var info tracee.Siginfo
	_ = info.Read(t.TID)
	plan := dumpPlan{
		stop:   func(t *ptrace.Thread, c *ptrace.Capture) error { return a.capture(t, c, false) },
		frozen: map[int]ptrace.Status{},
		crash:  &crash{tid: t.TID, siginfo: info[:], native: true},
	}
	// The others must not run on: they could move what we read, or exit first and hide the crash.
	for tid, before := range a.tracer.Freeze(t) {
		plan.frozen[tid] = ptrace.Status{Name: before.Name, State: before.State}
	}
	switch dump := a.dumpApart([]int{t.PID}, plan); {
	case dump == nil:
	case t.PID == a.child.PID:
		a.crash = dump
	case a.options.Dumped != nil:
		a.options.Dumped(dump)
	}
}
