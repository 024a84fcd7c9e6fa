package follow

import (
	"time"

	"golang.org/x/sys/unix"

	"github.com/fpstack/fpstack/internal/procfs"
	"github.com/fpstack/fpstack/internal/tracee"
)

// Resume repairs what an event has done to a task's call, and lets the task go on with the event's signal.
// An error means that it has been killed, and its exit is the next event, so none is returned.
func (tr *Tracer) Resume(task *Task, event tracee.Event) {
	task.Kept = nil
	tr.settle(task, event)
	if task.needsStop {
		_ = tracee.Interrupt(task.TID)
	} else if !task.Stopped {
		tr.beforeResume(task)
	}
	signal := event.Pass()
	switch {
	case tr.leaving[task.PID] && !task.needsStop:
		if tracee.Detach(task.TID, signal) == nil {
			tr.forget(task)
		}
	case task.Stopped:
		_ = tracee.Listen(task.TID)
	case faultsForever(task, signal):
		_ = tracee.Detach(task.TID, signal)
		tr.ended(task, 128+int(signal))
	case task.Syscalls || tr.watchesCalls(task) || task.history.WantsCalls():
		_ = tracee.ContinueToSyscall(task.TID, signal)
	default:
		_ = tracee.Continue(task.TID, signal)
	}
	task.Resumed = time.Now()
	tr.planLook(task, event)
	if tr.frozen != 0 {
		tr.awaitDeath(task)
	}
}

// settle takes note of an event, and repairs the task's call.
func (tr *Tracer) settle(task *Task, event tracee.Event) {
	justContinued := task.continued
	task.continued = task.Stopped && event.Kind == tracee.Interrupted
	task.Stopped = event.Kind == tracee.GroupStopped
	switch signal := event.Pass(); event.Kind {
	case tracee.AtSyscall:
		task.history.AtSyscall(task.TID)
		if tr.watchesCalls(task) {
			tr.atSyscall(task)
		}
		return
	case tracee.Signalled:
		if signal != 0 && (signal != unix.SIGCONT || !justContinued) {
			tr.afterSignal(task)
			tr.repairIfIgnored(task, signal)
		}
		task.history.Signalled(task.TID, func() bool { return signal != 0 && DispositionOf(task.TID, signal) == Handled })
	case tracee.Interrupted:
		if !task.continued && tr.registers.Read(task.TID) == nil {
			if task.needsStop {
				tr.registers.AvoidRestartSyscall()
			}
			tr.repair(task, task.needsStop)
		}
	case tracee.GroupStopped:
		tr.failWait(task)
	}
	task.needsStop, task.entered = false, time.Time{}
}

// Keep leaves a task at an event until it is resumed or released. If we end before that, the event's signal is lost.
func (tr *Tracer) Keep(task *Task, event tracee.Event) {
	tracee.Acknowledge(task.TID)
	task.Kept = &event
}

// Repair repairs the call of a task that is kept at an interrupt, and leaves it stopped.
func (tr *Tracer) Repair(task *Task) {
	if task.Kept != nil && task.Kept.Kind == tracee.Interrupted && tr.registers.Read(task.TID) == nil {
		tr.repair(task, false)
	}
}

// Release stops following a task that is at an event other than a signal. It
// reports false if the task has been killed; its exit is then the next event.
func (tr *Tracer) Release(task *Task, event tracee.Event) bool {
	task.Kept = &event
	tr.Repair(task)
	task.Kept = nil
	if tracee.Detach(task.TID, 0) != nil {
		return false
	}
	tr.forget(task)
	return true
}

// Interrupt asks a task to stop.
func (tr *Tracer) Interrupt(task *Task) {
	task.history.Look(task.TID)
	_ = tracee.Interrupt(task.TID)
}

// Halt interrupts a task and waits for its next event, which it leaves for Serve.
func (tr *Tracer) Halt(task *Task) (tracee.Event, error) {
	task.history.Look(task.TID)
	event, err := task.halter.Halt(tr.thread, task.TID, func() byte { return procfs.ReadState(task.TID) })
	task.needsStop = task.needsStop || event.Kind == tracee.AtSyscall
	return event, err
}

// AwaitHalt is the wait of Halt, for a task that was running when it was interrupted.
func (tr *Tracer) AwaitHalt(task *Task) (tracee.Event, error) {
	event, err := task.halter.Await(tr.thread, task.TID, func() byte { return procfs.ReadState(task.TID) })
	task.needsStop = task.needsStop || event.Kind == tracee.AtSyscall
	if event.Kind == tracee.Interrupted && tr.registers.Read(task.TID) == nil {
		tr.registers.AvoidRestartSyscall()
	}
	return event, err
}

// Hold stops a task and calls held, which reports whether to resume it at once.
// Otherwise, or if it stopped for a reason of its own, the next Serve does. So
// no observer is called from here, and an observer may call this.
func (tr *Tracer) Hold(tid int, held func() (resume bool)) error {
	task := tr.tasks[tid]
	if task == nil {
		return tracee.ErrGone
	}
	event, err := tr.Halt(task)
	if err != nil {
		return err
	}
	if event.Kind == tracee.Exited || event.Kind == tracee.Execed {
		return tracee.ErrGone
	}
	if held() && event.Kind == tracee.Interrupted {
		tr.Resume(task, event)
	}
	return nil
}

// LetGo stops following a process, and what it goes on to start. An observer may call
// it: the task of that event goes when it is resumed, and any other before this returns.
func (tr *Tracer) LetGo(pid int, observed *Task) {
	const mostEvents = 16 // of one thread, before the one at which it can go
	tr.leaving[pid] = true
	for task := range tr.threads[pid] {
		for try := 0; try < mostEvents && task != observed && tr.tasks[task.TID] == task; try++ {
			if stat, _ := procfs.ReadStat(task.TID); stat.Dying {
				break
			}
			event, err := tr.Halt(task)
			if err != nil {
				break // it goes at its next stop
			}
			tr.dispatch(event)
		}
	}
}
