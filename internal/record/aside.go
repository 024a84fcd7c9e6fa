package record

// Some programs cannot live under a tracer. We let go of such a process at its exec, and from
// then on sample it and its descendants as we would a PID. The rest of the command is followed as before.

import (
	"maps"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/fpstack/fpstack/internal/access"
	"github.com/fpstack/fpstack/internal/follow"
	"github.com/fpstack/fpstack/internal/procfs"
	"github.com/fpstack/fpstack/internal/target"
	"github.com/fpstack/fpstack/internal/tracee"
	"github.com/fpstack/fpstack/ptrace"
)

// aside is the processes of a command that we have let go of.
type aside struct {
	// pids says of each whether it may be sampled. A privileged one may not, and a stop during its exec would undo that exec.
	pids map[int]bool
	// debuggers has the processes that each names on its command line. We stop
	// neither those nor its descendants, since it could not attach to one that we held.
	debuggers map[int][]int
	stopper   *outsideStopper
	looking   target.Throttle
}

func asideNote(name string, hazard access.Hazard) string {
	if hazard == access.Privileged {
		return name + " " + hazard.Reason() + ", so it ran untraced, and may not be sampled"
	}
	return name + " " + hazard.Reason() + ", so it was sampled from outside, which gives no crash report"
}

// stepAside lets go of a process that has just executed a program, if it must.
func (a *attachment) stepAside(t *follow.Task) {
	hazard, name := a.hazards.Of(t.PID)
	if hazard == access.NoHazard {
		return
	}
	if hazard == access.Unreadable || hazard == access.Privileged && tracee.ExecAgain(t.PID) != nil {
		if name != "" {
			a.recorder.warn(name + " " + access.Unreadable.Reason() + "; --no-attach samples without staying attached")
		}
		return
	}
	if name != "" {
		a.sampler.Notes.Add(asideNote(name, hazard))
	}
	if a.aside.pids == nil {
		a.aside.pids, a.aside.debuggers = map[int]bool{}, map[int][]int{}
	}
	pids := []int{t.PID}
	if hazard == access.Debugger {
		a.aside.debuggers[t.PID] = a.namedBy(t.PID)
		pids = append(pids, a.aside.debuggers[t.PID]...)
	}
	for _, pid := range pids {
		a.aside.pids[pid] = hazard != access.Privileged
		a.tracer.LetGo(pid, t)
	}
	if hazard == access.Privileged {
		a.sampler.Exited(t.PID, 0)
	}
}

// namedBy returns the processes of the command whose numbers are in a debugger's arguments.
func (a *attachment) namedBy(debugger int) (pids []int) {
	for _, id := range access.NumbersInArguments(debugger) {
		if task := a.tracer.Task(id); task != nil && task.PID != debugger {
			pids = append(pids, task.PID)
		} else if a.aside.pids[id] {
			pids = append(pids, id)
		}
	}
	return pids
}

// lookAside does what events would have told us: it finds new processes, and the command's end.
func (a *attachment) lookAside() {
	if len(a.aside.pids) == 0 {
		return
	}
	if !a.tracer.Follows(a.command.child.PID) {
		a.recorder.poll()
	}
	a.aside.looking.Run(20, func() {
		gone := func(pid int) bool {
			stat, err := procfs.ReadStat(pid)
			return err != nil || stat.Dead() && pid != a.command.child.PID
		}
		maps.DeleteFunc(a.aside.pids, func(pid int, _ bool) bool { return gone(pid) && pid != a.command.child.PID })
		maps.DeleteFunc(a.aside.debuggers, func(pid int, _ []int) bool { return gone(pid) })
		debugged := procfs.Descendants(slices.Collect(maps.Keys(a.aside.debuggers)))
		for _, pid := range procfs.Descendants(slices.Collect(maps.Keys(a.aside.pids))) {
			if _, known := a.aside.pids[pid]; !known && !a.tracer.Follows(pid) && !slices.Contains(debugged, pid) && !gone(pid) && !isOurs(pid) {
				a.aside.pids[pid] = true
				a.sampler.Watch(pid, 0)
			}
		}
	})
}

// isOurs reports whether the calling thread traces a thread, as it does a new one whose first event is still to come.
func isOurs(tid int) bool {
	status, _ := procfs.ReadStatus(tid)
	return status.Int("TracerPid") == unix.Gettid()
}

// stopAside is the Stopper of a thread that is not followed.
func (a *attachment) stopAside(t *ptrace.Thread, c *ptrace.Capture) error {
	status, _ := procfs.ReadStatus(t.TID)
	pid := status.Int("Tgid")
	if !a.aside.pids[pid] || isOurs(t.TID) {
		return ptrace.ErrGone
	}
	for _, named := range a.aside.debuggers {
		if slices.Contains(named, pid) {
			return target.ErrUnwanted
		}
	}
	if a.aside.stopper == nil {
		a.aside.stopper = startOutsideStopper()
	}
	return a.aside.stopper.stop(t, c)
}

// An outsideStopper stops threads from an OS thread of its own. The one that follows the command
// will not do, since a thread that does not stop is released only by its tracer's end.
type outsideStopper struct {
	jobs  chan func(*ptrace.Tracer)
	ended chan struct{}
}

func startOutsideStopper() *outsideStopper {
	s := &outsideStopper{make(chan func(*ptrace.Tracer)), make(chan struct{})}
	go func() {
		defer close(s.ended)
		ptrace.Trace(func(tracer *ptrace.Tracer) bool {
			job, open := <-s.jobs
			if open {
				job(tracer)
			}
			return open
		})
	}()
	return s
}

func (s *outsideStopper) stop(t *ptrace.Thread, c *ptrace.Capture) error {
	result := make(chan error)
	s.jobs <- func(tracer *ptrace.Tracer) { result <- tracer.Stop(t, c) }
	return <-result
}

func (s *outsideStopper) end() {
	if s != nil {
		close(s.jobs)
		<-s.ended
	}
}
