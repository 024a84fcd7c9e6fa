package follow

import (
	"time"

	"golang.org/x/sys/unix"

	"github.com/fpstack/fpstack/internal/tracee"
)

// Steered returns a tracer for a caller that looks at each event itself, and
// may keep a task stopped: it uses Await, Pass and Release in place of Serve.
func Steered(thread *tracee.Thread) *Tracer { return New(thread, bystander{}) }

type bystander struct{}

func (bystander) Started(*Task, int)           {}
func (bystander) Execed(*Task)                 {}
func (bystander) Signalled(*Task, unix.Signal) {}
func (bystander) Exited(*Task, int)            {}

// Await waits until a task has an event, or the deadline has passed.
func (tr *Tracer) Await(deadline time.Time) error {
	_, err := tr.thread.Wait(tracee.Any, tr.endTimedWaits(deadline))
	return err
}

// Pass handles an event and resumes its task, which stops at each system call if syscalls is set.
func (tr *Tracer) Pass(event tracee.Event, syscalls bool) {
	if event.Kind != tracee.Exited {
		task := tr.tasks[event.TID]
		if task == nil {
			task = tr.adopt(event.TID)
		}
		task.syscalls = syscalls
	}
	tr.handle(event)
}

// TimedOut reports whether a task is in a wait that we restarted, and whose time is up.
// The answer holds until the wait is next repaired, however late that is.
func (tr *Tracer) TimedOut(tid int) bool {
	w := tr.waits[tr.tasks[tid]]
	if w == nil {
		return false
	}
	w.goesOn = !w.over()
	return !w.goesOn
}

// Interrupt asks a task to stop.
func (tr *Tracer) Interrupt(tid int) {
	if task := tr.tasks[tid]; task != nil {
		task.history.Look(tid)
	}
	_ = tracee.Interrupt(tid)
}

// Repair repairs the call that an event has interrupted, and leaves its task stopped.
func (tr *Tracer) Repair(event tracee.Event) {
	if task := tr.tasks[event.TID]; task != nil && event.Kind == tracee.Interrupted && tr.registers.Read(task.TID) == nil {
		tr.repair(task, false)
	}
}

// Release stops following a task that is at an event other than a signal. It
// reports false if the task has been killed; its exit is then the next event.
func (tr *Tracer) Release(event tracee.Event) bool {
	tr.Repair(event)
	if task := tr.tasks[event.TID]; task != nil {
		tr.forget(task)
	}
	return tracee.Detach(event.TID, 0) == nil
}
