// Package follow stays attached to a tree of processes. It has the one ptrace event loop and task table:
// it sees every new thread, fork, exec and signal, and passes each on as if it were not there.
package follow

import (
	"iter"
	"maps"
	"time"

	"golang.org/x/sys/unix"

	"github.com/fpstack/fpstack/internal/procfs"
	"github.com/fpstack/fpstack/internal/tracee"
)

// A Task is a thread that is being followed.
type Task struct {
	TID, PID int
	// Parent is the PID of a new process's parent, and otherwise zero.
	Parent int
	// Stopped is set while job control or SIGSTOP has the thread stopped.
	Stopped bool
	// Kept is the stop that the observer keeps it in, if any.
	Kept *tracee.Event
	// Resumed is when we last let it run.
	Resumed time.Time
	// CPU is the time that its process has used in all, once a leader has exited.
	CPU time.Duration

	// The observer sets these: whether it stops at each system call, and state of the observer's own.
	Syscalls bool
	Data     any

	halter  tracee.Halter
	history tracee.CallHistory
	stub    tracee.Stub
	look    look
	// callsToWatch is how many more calls it stops at for our own sake, and entered is when it began the one that it is in.
	callsToWatch int
	entered      time.Time
	// continued says that its last event was the end of a group-stop, whose EINTR is genuine.
	continued bool
	// needsStop says that we have interrupted it. A stop at a system call uses that up, and the call may yet fail of it.
	needsStop bool
}

// An Observer is called from [Tracer.Serve].
type Observer interface {
	// Started is a new thread or process, before its first stop. Its creator
	// is stopped in the call that made it, or is nil if it was killed there.
	Started(t, creator *Task)
	// Stopped must resume, release or keep the task, unless that has been killed.
	Stopped(t *Task, event tracee.Event)
	// Exited comes last for a leader, with the status of its process.
	Exited(t *Task, status int)
}

// A Tracer follows tasks from one OS thread, and releases them all when that thread ends.
type Tracer struct {
	// Repaired and Disturbed count the system calls that being followed interrupted.
	Repaired, Disturbed int
	// Slept, if set, says for how long at least a task had been waiting when a signal woke it.
	Slept func(*Task) time.Duration
	// Spins has Serve poll for a moment before it sleeps, which is faster for tasks that stop all the time.
	Spins bool
	// FellAsleep is when Serve last gave up its CPU to wait for an event.
	FellAsleep time.Time

	thread   *tracee.Thread
	observer Observer
	tasks    map[int]*Task
	threads  map[int]map[*Task]bool // by PID
	newborn  map[int]newborn
	waits    map[*Task]*wait
	leaving  map[int]bool // the PIDs that LetGo was called for
	turns    turns

	registers   tracee.Registers
	frozen      int       // one of the threads that Freeze has just stopped
	lastWatched time.Time // when watchFragileCalls last ran
	nextLook    time.Time // no task's is due before it; zero if none is
}

// A newborn is a thread at its first stop, which its creator has yet to report.
type newborn struct {
	event tracee.Event
	since time.Time
}

// New returns a tracer that follows nothing yet.
func New(thread *tracee.Thread, observer Observer) *Tracer {
	return &Tracer{
		thread: thread, observer: observer, tasks: map[int]*Task{}, threads: map[int]map[*Task]bool{},
		newborn: map[int]newborn{}, waits: map[*Task]*wait{}, leaving: map[int]bool{},
	}
}

// Add starts following a thread of a process, and all that it goes on to start.
func (tr *Tracer) Add(pid, tid int) (*Task, error) {
	const options = unix.PTRACE_O_TRACECLONE | unix.PTRACE_O_TRACEFORK | unix.PTRACE_O_TRACEVFORK |
		unix.PTRACE_O_TRACEEXEC | unix.PTRACE_O_TRACESYSGOOD
	if err := tracee.Seize(tid, options); err != nil {
		return nil, err
	}
	task := tr.add(pid, tid)
	task.history.Look(tid)
	return task, nil
}

// Task returns the task with this ID, or nil.
func (tr *Tracer) Task(tid int) *Task { return tr.tasks[tid] }

// Tasks returns every task. Some may come and go during the iteration.
func (tr *Tracer) Tasks() iter.Seq[*Task] { return maps.Values(tr.tasks) }

// Count returns the number of threads that are traced.
func (tr *Tracer) Count() int { return len(tr.tasks) + len(tr.newborn) }

// HasNewborn reports whether a thread is traced that is not a task yet.
func (tr *Tracer) HasNewborn() bool { return len(tr.newborn) > 0 }

// Follows reports whether any thread of a process is followed.
func (tr *Tracer) Follows(pid int) bool { return len(tr.threads[pid]) > 0 }

// Processes returns the PIDs of the processes that are followed.
func (tr *Tracer) Processes() iter.Seq[int] { return maps.Keys(tr.threads) }

// adopt takes on a thread that a task has made, unless it has been and gone.
func (tr *Tracer) adopt(tid int, creator *Task) {
	if _, err := tracee.Poll(tid); err != nil || tr.tasks[tid] != nil {
		return
	}
	pid, parent := familyOf(tid, creator)
	if pid == 0 {
		return
	}
	task := tr.add(pid, tid)
	if task.PID != tid {
		task.history.Started()
	} else {
		task.Parent = parent
		delete(tr.leaving, tid) // that was an earlier process with this number
		if creator != nil {
			task.history.Forked(&creator.history)
		}
	}
	tr.observer.Started(task, creator)
}

// familyOf returns the process of a new thread or, for a new process, its parent too. They are zero if it is gone.
func familyOf(tid int, creator *Task) (pid, parent int) {
	// Signal 0 sends nothing, and costs a hundredth of a look in /proc.
	if creator != nil && unix.Tgkill(creator.PID, tid, 0) == nil {
		return creator.PID, 0
	}
	status, _ := procfs.ReadStatus(tid)
	return status.Int("Tgid"), status.Int("PPid")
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
