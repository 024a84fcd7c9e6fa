package engine

// Some programs cannot live under a tracer. We let go of a privileged one and of a debugger at its exec,
// and of one with LeakSanitizer just before it checks for leaks.

import (
	"maps"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/fpstack/fpstack/internal/access"
	"github.com/fpstack/fpstack/internal/tracee"
)

// A handover is a task that is about to trace some processes. It is held until we have let go of them.
type handover struct {
	task      *task
	processes []*process
	since     time.Time
}

// mustStepAside is for a process at its exec. It reports whether the program cannot be probed.
func (e *engine) mustStepAside(p *process) bool {
	hazard, name := e.hazards.Of(p.pid)
	p.checksLeaks = hazard == access.LeakCheck
	if hazard == access.Privileged && tracee.ExecAgain(p.pid) != nil {
		hazard = access.Unreadable
	}
	aside := hazard == access.Privileged || hazard == access.Debugger
	switch {
	case name == "":
	case aside:
		e.warn("%s %s, so it runs untraced and is not probed", name, hazard.Reason())
	case hazard == access.Unreadable:
		e.warn("%s %s", name, hazard.Reason())
	}
	if hazard == access.Debugger {
		for _, id := range access.NumbersInArguments(p.pid) {
			if t := e.task(id); t != nil {
				p.wants = append(p.wants, t.process)
			}
		}
	}
	return aside
}

// startsOwnTracer reports whether a task is entering the call with which LeakSanitizer starts the process that traces it.
func (t *task) startsOwnTracer(call string) bool {
	return call == "clone" && t.args[0]&(unix.CLONE_UNTRACED|unix.CLONE_VM) == unix.CLONE_UNTRACED|unix.CLONE_VM
}

// handOver lets go of the processes that a stopped task's process wants to trace, and holds the task until then.
func (e *engine) handOver(t *task, event tracee.Event) {
	wanted := t.process.wants
	t.process.wants = nil
	e.follower.Keep(t.Task, event)
	for _, p := range wanted {
		if slices.ContainsFunc(slices.Collect(maps.Values(p.space.changes)), func(p change) bool { return p.pointer }) {
			e.ending = true // only leaving takes markers out safely
			return
		}
	}
	e.handovers = append(e.handovers, handover{t, wanted, time.Now()})
	for other := range e.tasks {
		if slices.Contains(wanted, other.process) {
			other.process.releasing = true
			if other != t && !other.dying() {
				e.interrupt(other)
			}
		}
	}
}

// finishHandovers resumes the tasks that have waited long enough.
func (e *engine) finishHandovers() {
	const patience = 2 * time.Second
	e.handovers = slices.DeleteFunc(e.handovers, func(h handover) bool {
		traced := slices.ContainsFunc(h.processes, func(p *process) bool { return p.tasks > 1 || p.tasks == 1 && p != h.task.process })
		if traced && time.Since(h.since) < patience {
			return false
		}
		if h.task.Kept != nil && e.task(h.task.TID) == h.task && !e.halting {
			e.resume(h.task, *h.task.Kept)
		}
		return true
	})
}
