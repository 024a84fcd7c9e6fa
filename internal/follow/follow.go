// Package follow stays attached to a tree of processes: it sees every new
// thread, fork, exec and signal, and passes each on as if it were not there.
package follow

import (
	"errors"
	"maps"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/fpstack/fpstack/internal/procfs"
	"github.com/fpstack/fpstack/internal/tracee"
)

// A Task is a thread that is being followed.
type Task struct {
	TID, PID int
	// Stopped is set while job control or SIGSTOP has the thread stopped.
	Stopped bool
	// Resumed is when we last let it run.
	Resumed time.Time
	// CPU is the time that its process has used in all, once a leader has exited.
	CPU time.Duration

	parent   int // the PID that a leader was forked from
	halter   tracee.Halter
	history  tracee.CallHistory
	stub     tracee.Stub
	syscalls bool // it is to stop at each system call
	// callsToWatch is how many more calls it stops at for our own sake, and entered is when it began the one that it is in.
	callsToWatch int
	entered      time.Time
	// continued says that its last event was the end of a group-stop, whose EINTR is genuine.
	continued bool
	// owesStop says that a stop at a system call has used up an interrupt, which may yet fail the call.
	owesStop bool
}

// An Observer hears of each event while the task is stopped at it.
type Observer interface {
	// Started is a new thread; parent is the PID that a new process was forked from, else 0.
	Started(t *Task, parent int)
	Execed(t *Task)
	// Signalled comes before the signal is delivered.
	Signalled(t *Task, signal unix.Signal)
	// Exited comes last for a leader, with the status of its process.
	Exited(t *Task, status int)
}

// A Tracer follows tasks from one OS thread, and releases them all when that thread ends.
type Tracer struct {
	// Repaired and Disturbed count the system calls that being followed interrupted.
	Repaired, Disturbed int
	// Slept, if set, says for how long at least a task had been waiting when a signal woke it.
	Slept func(*Task) time.Duration

	thread    *tracee.Thread
	observer  Observer
	tasks     map[int]*Task
	threads   map[int]map[*Task]bool // by PID
	waits     map[*Task]*wait
	leaving   map[int]bool // the PIDs that LetGo was called for
	registers tracee.Registers
	frozen    int // one of the threads that Freeze has just stopped

	round       []int // the tasks that are still to be asked in turn
	sinceRound  int
	lastWatched time.Time // when watchFragileCalls last ran
}

// New returns a tracer that follows nothing yet.
func New(thread *tracee.Thread, observer Observer) *Tracer {
	return &Tracer{thread: thread, observer: observer, tasks: map[int]*Task{}, threads: map[int]map[*Task]bool{}, waits: map[*Task]*wait{}, leaving: map[int]bool{}}
}

// Add starts following a thread of a process, and all that it goes on to start.
func (tr *Tracer) Add(pid, tid int) error {
	const options = unix.PTRACE_O_TRACECLONE | unix.PTRACE_O_TRACEFORK | unix.PTRACE_O_TRACEVFORK |
		unix.PTRACE_O_TRACEEXEC | unix.PTRACE_O_TRACESYSGOOD
	if err := tracee.Seize(tid, options); err != nil {
		return err
	}
	tr.add(pid, tid).history.Look(tid)
	return nil
}

// Task returns the task with this ID, or nil.
func (tr *Tracer) Task(tid int) *Task { return tr.tasks[tid] }

// Serve handles one event, waiting for it until the deadline. It reports false if none came.
func (tr *Tracer) Serve(deadline time.Time) (bool, error) {
	event, err := tr.nextEvent(tr.endTimedWaits(deadline))
	if errors.Is(err, unix.ECHILD) {
		tracee.Sleep(time.Until(deadline))
		return false, nil
	}
	if event.Kind != tracee.Nothing {
		tr.handle(event)
	}
	return event.Kind != tracee.Nothing, err
}

// nextEvent now and then asks every task in turn. The kernel always offers the newest
// that has an event, so a storm of signals among those would starve the older ones.
func (tr *Tracer) nextEvent(deadline time.Time) (tracee.Event, error) {
	const fewest = 16
	if tr.sinceRound++; tr.sinceRound > fewest+2*len(tr.tasks) {
		tr.sinceRound, tr.round = 0, slices.AppendSeq(tr.round[:0], maps.Keys(tr.tasks))
	}
	for last := len(tr.round) - 1; last >= 0; last-- {
		event, _ := tracee.Poll(tr.round[last])
		if tr.round = tr.round[:last]; event.Kind != tracee.Nothing {
			return event, nil
		}
	}
	return tr.thread.Wait(tracee.Any, deadline)
}

// Hold stops a task and calls held, which reports whether to resume it at once.
// Otherwise, or if it stopped for a reason of its own, the next Serve does. So
// no observer is called from here, and an observer may call this.
func (tr *Tracer) Hold(tid int, held func() (resume bool)) error {
	task := tr.tasks[tid]
	if task == nil {
		return tracee.ErrGone
	}
	task.history.Look(tid)
	event, err := task.halter.Halt(tr.thread, tid, func() byte { return procfs.ReadState(tid) })
	if err != nil {
		return err
	}
	if event.Kind == tracee.Exited || event.Kind == tracee.Execed {
		return tracee.ErrGone
	}
	task.owesStop = event.Kind == tracee.AtSyscall
	if held() && event.Kind == tracee.Interrupted {
		tr.handle(event)
	}
	return nil
}

// handle deals with an event and resumes its task.
func (tr *Tracer) handle(event tracee.Event) {
	task := tr.tasks[event.TID]
	if event.Kind == tracee.Exited {
		if task != nil && task.TID == task.PID {
			task.CPU, _ = procfs.CPUTime(task.PID) // its clock goes when it is reaped
			tr.beforeReap(task)
		}
		if final := tracee.Reap(event.TID); final.Kind == tracee.Exited {
			event = final
		}
		if task != nil {
			tr.forget(task)
			tr.observer.Exited(task, event.Status)
		}
		return
	}
	if task == nil {
		task = tr.adopt(event.TID)
	}
	justContinued := task.continued
	task.continued = task.Stopped && event.Kind == tracee.Interrupted
	task.Stopped = event.Kind == tracee.GroupStopped
	signal := event.Pass()
	switch event.Kind {
	case tracee.Execed:
		tracee.AcknowledgeExec(task.TID)
		if former, err := tracee.EventMessage(task.TID); err == nil && former != task.TID && tr.tasks[former] != nil {
			tr.forget(tr.tasks[former])
		}
		tr.endWait(task)
		task.history.Started()
		tr.observer.Execed(task)
	case tracee.Signalled:
		tr.observer.Signalled(task, signal)
		if signal != 0 && (signal != unix.SIGCONT || !justContinued) {
			tr.afterSignal(task)
			tr.repairIfIgnored(task, signal)
		}
		task.history.Signalled(task.TID, func() bool { return signal != 0 && DispositionOf(task.TID, signal) == Handled })
	case tracee.Interrupted:
		if !task.continued && tr.registers.Read(task.TID) == nil {
			if task.owesStop {
				tr.registers.AvoidRestartSyscall()
			}
			tr.repair(task, task.owesStop)
		}
	case tracee.GroupStopped:
		tr.failWait(task)
	case tracee.AtSyscall:
		task.history.AtSyscall(task.TID)
		if tr.watchesCalls(task) || !task.entered.IsZero() {
			tr.atSyscall(task)
		}
	}
	if event.Kind != tracee.AtSyscall {
		task.owesStop, task.entered = false, time.Time{}
	}
	if task.owesStop {
		_ = tracee.Interrupt(task.TID)
	}
	tr.resume(task, signal)
	if tr.frozen != 0 {
		tr.awaitDeath(task)
	}
}

// resume ignores errors: they mean that the task has been killed, and its exit is the next event.
func (tr *Tracer) resume(task *Task, signal unix.Signal) {
	if !task.Stopped && !task.owesStop {
		tr.beforeResume(task)
	}
	switch {
	case tr.leaving[task.PID] && !task.owesStop:
		if tracee.Detach(task.TID, signal) == nil {
			tr.forget(task)
		}
	case task.Stopped:
		_ = tracee.Listen(task.TID)
	case faultsForever(task, signal):
		_ = tracee.Detach(task.TID, signal)
		tr.forget(task)
		tr.observer.Exited(task, 128+int(signal))
	case task.syscalls || tr.watchesCalls(task) || !task.entered.IsZero() || task.history.WantsCalls():
		_ = tracee.ContinueToSyscall(task.TID, signal)
	default:
		_ = tracee.Continue(task.TID, signal)
	}
	task.Resumed = time.Now()
}

// adopt takes on a task at its first stop, which may come before its creator's event.
func (tr *Tracer) adopt(tid int) *Task {
	status, _ := procfs.ReadStatus(tid)
	task := tr.add(status.Int("Tgid"), tid)
	parent := 0
	if task.PID == tid {
		parent = status.Int("PPid")
		delete(tr.leaving, tid) // that was an earlier process with this number
	}
	if parent == 0 {
		task.history.Started()
	} else if from := tr.tasks[parent]; from != nil {
		task.history.Forked(&from.history)
	}
	task.parent = parent
	tr.observer.Started(task, parent)
	return task
}

func (tr *Tracer) watchesCalls(task *Task) bool {
	return tr.waits[task] != nil || task.callsToWatch > 0
}

func (tr *Tracer) add(pid, tid int) *Task {
	task := &Task{TID: tid, PID: pid}
	tr.tasks[tid] = task
	if tr.threads[pid] == nil {
		tr.threads[pid] = map[*Task]bool{}
	}
	tr.threads[pid][task] = true
	return task
}

func (tr *Tracer) forget(task *Task) {
	delete(tr.tasks, task.TID)
	delete(tr.threads[task.PID], task)
	if len(tr.threads[task.PID]) == 0 {
		delete(tr.threads, task.PID)
	}
	tr.endWait(task)
}
