package follow

import (
	"maps"
	"slices"

	"github.com/fpstack/fpstack/internal/procfs"
	"github.com/fpstack/fpstack/internal/tracee"
)

// LetGo stops following a process, and what it goes on to start. An observer may call
// it: the task of that event goes when the observer returns, and any other before this does.
func (tr *Tracer) LetGo(pid int, observed *Task) {
	const mostEvents = 16 // of one thread, before the one at which it can go
	tr.leaving[pid] = true
	for _, task := range slices.Collect(maps.Keys(tr.threads[pid])) {
		for try := 0; try < mostEvents && task != observed && tr.tasks[task.TID] == task; try++ {
			if stat, _ := procfs.ReadStat(task.TID); stat.Dying {
				break
			}
			task.history.Look(task.TID)
			event, err := task.halter.Halt(tr.thread, task.TID, func() byte { return procfs.ReadState(task.TID) })
			if err != nil {
				break // it goes at its next stop
			}
			task.owesStop = event.Kind == tracee.AtSyscall
			tr.handle(event)
		}
	}
}

// Follows reports whether any thread of a process is followed.
func (tr *Tracer) Follows(pid int) bool { return len(tr.threads[pid]) > 0 }

// Empty reports whether no task is followed.
func (tr *Tracer) Empty() bool { return len(tr.tasks) == 0 }
