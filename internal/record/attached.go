package record

import (
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/fpstack/fpstack/internal/access"
	"github.com/fpstack/fpstack/internal/follow"
	"github.com/fpstack/fpstack/internal/jobs"
	"github.com/fpstack/fpstack/internal/procfs"
	"github.com/fpstack/fpstack/internal/sampler"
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
	crashed   map[int]bool // by PID
	suspected map[int]map[unix.Signal]suspicion
}

func (r *recorder) attached(title string) (err error) {
	a := &attachment{recorder: r, sampler: r.sampler, command: &r.command, crashed: map[int]bool{}, suspected: map[int]map[unix.Signal]suspicion{}}
	tracee.OnOwnThread(func(thread *tracee.Thread) {
		a.tracer = follow.New(thread, a)
		a.tracer.Slept = func(t *follow.Task) time.Duration { return r.sampler.Slept(t.PID, t.TID, t.Resumed) }
		if err = a.tracer.Add(a.command.child.PID, a.command.child.PID); err != nil {
			err = access.ExplainLaunch(a.command.child.PID, err)
			a.command.child.Abandon()
			return
		}
		r.job.Stopped = a.tracer.AllStopped(a.command.child.PID)
		a.command.child.Release()
		r.sampler.Start(title)
		err = a.serve()
	})
	r.session.Cost.Repaired += a.tracer.Repaired
	r.session.Cost.Disturbed += a.tracer.Disturbed
	if err == nil && !a.running {
		err = a.command.child.ExecError()
	}
	return err
}

func (a *attachment) serve() error {
	for !a.command.exited && !a.recorder.over() {
		if a.running { // until then the child is a copy of us
			a.recorder.dumpIfOverdue(a.tree, a.hold)
		}
		if _, err := a.tracer.Serve(a.recorder.nextLook()); err != nil {
			return err
		}
		for more := a.sampler.Begin(); more; {
			more = a.sampler.Step(a.hold)
			a.serveWaiting()
		}
	}
	a.serveWaiting() // the kernel would pass these on when we leave, but repair no call
	return nil
}

// serveWaiting handles the events that have come already. A storm of them must not keep us from sampling.
func (a *attachment) serveWaiting() {
	const most = 64
	for range most {
		if served, _ := a.tracer.Serve(time.Time{}); !served {
			return
		}
	}
}

// tree includes the newest children, whose first event is still to be served.
func (a *attachment) tree() []int {
	pids := a.tracer.Processes()
	slices.Sort(pids)
	return append(pids, procfs.Descendants(pids)...)
}

// hold is the Stopper of a thread that is attached already. The tracer repairs and counts its calls.
func (a *attachment) hold(t *ptrace.Thread, c *ptrace.Capture) error {
	if task := a.tracer.Task(t.TID); task != nil && a.crashed[task.PID] {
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
func (a *attachment) Started(t *follow.Task, parent int) {
	if parent != 0 {
		a.sampler.Watch(t.PID, parent)
	}
}

// Execed implements [follow.Observer].
func (a *attachment) Execed(t *follow.Task) {
	a.running = true
	a.sampler.Execed(t.PID)
	if hazard := a.hazards.Of(t.PID); hazard != "" {
		a.recorder.warn(hazard + "; --no-attach samples without staying attached")
	}
}

// Signalled implements [follow.Observer].
func (a *attachment) Signalled(t *follow.Task, signal unix.Signal) {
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
