package record

import (
	"maps"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/fpstack/fpstack/internal/access"
	"github.com/fpstack/fpstack/internal/follow"
	"github.com/fpstack/fpstack/internal/jobs"
	"github.com/fpstack/fpstack/internal/procfs"
	"github.com/fpstack/fpstack/internal/sampler"
	"github.com/fpstack/fpstack/internal/target"
	"github.com/fpstack/fpstack/internal/tracee"
	"github.com/fpstack/fpstack/ptrace"
)

// An attachment follows a launched command's whole tree, so that no process or crash is missed.
type attachment struct {
	recorder *recorder
	sampler  *sampler.Sampler
	command  *command

	tracer    *follow.Tracer
	running   bool // the command has been executed
	hazards   access.Hazards
	aside     aside
	crashed   map[int]bool // by PID
	suspected map[int]map[unix.Signal]suspicion
}

func (r *recorder) attached(title string) (err error) {
	a := &attachment{recorder: r, sampler: r.sampler, command: &r.command, crashed: map[int]bool{}, suspected: map[int]map[unix.Signal]suspicion{}}
	tracee.OnOwnThread(func(thread *tracee.Thread) {
		a.tracer = follow.New(thread, a)
		a.tracer.Spins = true
		r.sampler.Serve = a.serveAsleep
		a.tracer.Slept = func(t *follow.Task) time.Duration { return r.sampler.Slept(t.PID, t.TID, t.Resumed) }
		_, err = a.tracer.Add(a.command.child.PID, a.command.child.PID)
		if err != nil {
			err = access.ExplainLaunch(a.command.child.PID, err)
			a.command.child.Abandon()
			return
		}
		r.job.Stopped = a.rootStopped
		a.command.child.Release()
		r.sampler.Start(title)
		err = a.serve()
	})
	r.sampler.Serve = nil
	a.aside.stopper.end()
	a.command.followed = a.aside.pids == nil
	r.session.Cost.Repaired += a.tracer.Repaired
	r.session.Cost.Disturbed += a.tracer.Disturbed
	if err == nil && !a.running {
		err = a.command.child.ExecError()
	}
	if err == nil && a.allAside() {
		defer adoptOrphans()()
		r.sampleTree()
	}
	return err
}

// allAside reports whether the command runs on, and there is nothing left of it to follow.
func (a *attachment) allAside() bool {
	return !a.command.exited && a.tracer.Count() == 0 && a.aside.pids[a.command.child.PID] && len(a.aside.debuggers) == 0
}

func (a *attachment) rootStopped() bool {
	if pid := a.command.child.PID; a.tracer.Follows(pid) {
		return a.tracer.AllStopped(pid)
	}
	event, _ := tracee.Poll(tracee.Any)
	return event.Kind == tracee.Nothing && a.recorder.rootStopped()
}

func (a *attachment) serve() error {
	for !a.command.exited && !a.allAside() && !a.recorder.over() {
		if a.running { // until then the child is a copy of us
			a.recorder.dumpIfOverdue(a.tree, a.hold)
			a.recorder.supervise(a.hold, target.Plan{Stop: a.hold})
		}
		if _, err := a.tracer.Serve(a.recorder.nextLook()); err != nil {
			return err
		}
		if !time.Now().Before(a.sampler.NextTick()) {
			a.tick()
		}
		a.lookAside()
	}
	a.serveWaiting(time.Time{}) // the kernel would pass these on when we leave, but repair no call
	return nil
}

func (a *attachment) tick() {
	const lull = 200 * time.Microsecond
	start := time.Now()
	if len(a.crashed) == 0 { // an interrupt would cut short the core that one is writing
		a.sampler.SampleResumed(a.tracer)
	}
	for more := a.sampler.Begin(); more; {
		more = a.sampler.Step(a.hold)
		a.serveWaiting(start)
	}
	// When ticks run into each other, a command that needs us at every step still gets half of our time.
	end := time.Now()
	for served := end.After(a.sampler.NextTick()); served && time.Since(end) < end.Sub(start); {
		served, _ = a.tracer.Serve(time.Now().Add(lull))
	}
}

// serveAsleep leaves the CPU to the command while it waits for an event.
func (a *attachment) serveAsleep(until time.Time) bool {
	a.tracer.Spins = false
	served, _ := a.tracer.Serve(until)
	a.tracer.Spins = true
	return served
}

// serveWaiting handles the events that have come already. A storm of them must not keep us from sampling.
func (a *attachment) serveWaiting(past time.Time) {
	const most = 64
	for left := most; left > 0; {
		before := a.tracer.Count()
		if served, _ := a.tracer.Serve(past); !served {
			return
		}
		if a.tracer.Count() >= before { // exits come to an end by themselves, and a look at a dying process is slow
			left--
		}
	}
}

// tree includes the newest children, whose first event is still to be served.
func (a *attachment) tree() []int {
	pids := slices.AppendSeq(slices.Collect(a.tracer.Processes()), maps.Keys(a.aside.pids))
	slices.Sort(pids)
	return append(pids, procfs.Descendants(pids)...)
}

// hold is the Stopper of a thread that is attached already. The tracer repairs and counts its calls.
func (a *attachment) hold(t *ptrace.Thread, c *ptrace.Capture) error {
	task := a.tracer.Task(t.TID)
	if task == nil && len(a.aside.pids) > 0 {
		return a.stopAside(t, c)
	}
	if task != nil && a.crashed[task.PID] {
		return ptrace.ErrGone // an interrupt would cut short the core that it is writing
	}
	if status, _ := t.Status(); status.Dying { // a seccomp filter kills with no event before the core
		return ptrace.ErrDying
	}
	return a.capture(t, c, true)
}

func (a *attachment) capture(t *ptrace.Thread, c *ptrace.Capture, resume bool) (err error) {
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

// Started implements [follow.Observer].
func (a *attachment) Started(t, _ *follow.Task) {
	a.sampler.Born(t)
	if t.Parent != 0 {
		a.sampler.Watch(t.PID, t.Parent)
	}
}

// Stopped implements [follow.Observer].
func (a *attachment) Stopped(t *follow.Task, event tracee.Event) {
	const twoStops = 100 * time.Microsecond
	switch event.Kind {
	case tracee.Spawned:
		a.sampler.HeldUp(t.PID, twoStops) // the creator's, and the new thread's
	case tracee.Execed:
		a.execed(t)
	case tracee.Signalled:
		a.signalled(t, event.Signal)
	}
	a.tracer.Resume(t, event)
	if a.running {
		a.sampler.Resumed(t)
	}
}

func (a *attachment) execed(t *follow.Task) {
	a.running = true
	a.sampler.Execed(t.PID)
	a.stepAside(t)
}

// signalled comes before the signal is delivered.
func (a *attachment) signalled(t *follow.Task, signal unix.Signal) {
	a.recorder.job.Saw(signal)
	if t.PID == a.command.child.PID && jobs.Stops(signal) && tracee.Sender(t.TID) == t.PID {
		a.recorder.job.StoppedItself(signal)
	}
	if a.running && !a.crashed[t.PID] && follow.CanCrash(signal) {
		a.checkForCrash(t, signal)
	}
}

// Exited implements [follow.Observer].
func (a *attachment) Exited(t *follow.Task, status int) {
	if t.TID != t.PID {
		return
	}
	delete(a.crashed, t.PID)
	a.settleSuspicion(t.PID, status)
	a.sampler.Exited(t.PID, t.CPU)
	if t.PID == a.command.child.PID {
		a.command.exited, a.command.status = true, status
	}
}
