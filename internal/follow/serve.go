package follow

import (
	"errors"
	"time"

	"golang.org/x/sys/unix"

	"github.com/fpstack/fpstack/internal/procfs"
	"github.com/fpstack/fpstack/internal/tracee"
)

// Serve handles one event, waiting for it until the deadline. It reports false if none came.
// Among many tasks an event may be noticed some milliseconds late. A zero deadline waits for none, and overlooks none.
func (tr *Tracer) Serve(deadline time.Time) (bool, error) {
	event, err := tr.nextEvent(tr.takeLooks(tr.endTimedWaits(deadline)))
	if errors.Is(err, unix.ECHILD) {
		if len(tr.tasks) == 0 {
			tracee.Sleep(time.Until(deadline))
		}
		for _, task := range tr.tasks { // an exec by a thread that was not ours has taken them away
			tr.ended(task, 0)
		}
		clear(tr.newborn)
		return false, nil
	}
	if event.Kind != tracee.Nothing {
		tr.dispatch(event)
	}
	tr.adoptOrphans()
	return event.Kind != tracee.Nothing, err
}

// dispatch brings the table up to date with an event, and hands that to the observer.
func (tr *Tracer) dispatch(event tracee.Event) {
	task := tr.tasks[event.TID]
	switch {
	case event.Kind == tracee.Exited:
		tr.reap(task, event)
	case event.Kind == tracee.Execed:
		tr.observer.Stopped(tr.execed(event.TID), event)
	case task == nil:
		tracee.Acknowledge(event.TID)
		tr.newborn[event.TID] = newborn{event, time.Now()}
	case event.Kind == tracee.Spawned:
		child, _ := tracee.EventMessage(task.TID)
		tr.adopt(child, task)
		tr.turns.expect(child)
		tr.observer.Stopped(task, event)
		tr.dispatchFirstStop(child)
	default:
		tr.observer.Stopped(task, event)
	}
}

func (tr *Tracer) dispatchFirstStop(tid int) {
	first, stopped := tr.newborn[tid]
	delete(tr.newborn, tid)
	switch task := tr.tasks[tid]; {
	case !stopped:
	case task != nil:
		tr.observer.Stopped(task, first.event)
	default: // we could learn nothing of it
		_ = tracee.Detach(tid, 0)
	}
}

// adoptOrphans takes on the children whose creators were killed before they could report them.
func (tr *Tracer) adoptOrphans() {
	const patience = 2 * time.Second
	for tid, first := range tr.newborn {
		if time.Since(first.since) > patience || len(tr.tasks) == 0 {
			tr.adopt(tid, nil)
			tr.dispatchFirstStop(tid)
		}
	}
}

func (tr *Tracer) reap(task *Task, event tracee.Event) {
	delete(tr.newborn, event.TID)
	if task != nil && task.TID == task.PID {
		task.CPU, _ = procfs.CPUTime(task.PID) // its clock goes when it is reaped
		tr.beforeReap(task)
	}
	if final := tracee.Reap(event.TID); final.Kind == tracee.Exited {
		event = final
	}
	if task != nil {
		tr.ended(task, event.Status)
	}
}

func (tr *Tracer) ended(task *Task, status int) {
	tr.forget(task)
	tr.observer.Exited(task, status)
}

// execed returns the task of a new program. The thread that executed it has taken over the leader's ID.
func (tr *Tracer) execed(pid int) *Task {
	tracee.Acknowledge(pid) // the kernel refuses every request until then
	former, _ := tracee.EventMessage(pid)
	thread, leader := tr.tasks[former], tr.tasks[pid]
	switch {
	case leader == nil: // it had exited before we came
		leader = tr.add(pid, pid)
		if thread != nil {
			tr.forget(thread)
			leader.Data = thread.Data
		}
	case thread != nil && thread != leader:
		tr.ended(thread, 0)
	}
	*leader = Task{TID: pid, PID: pid, Parent: leader.Parent, Data: leader.Data}
	tr.endWait(leader)
	leader.history.Started()
	return leader
}
