package follow

// The kernel wakes one thread for a signal that is sent to a process, but any thread may take it.
// One that we resume looks for signals first, and so may take an ignored one from the thread that was
// woken. That thread's call has failed by then, and it would go on with no stop for us to repair it at.

import (
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/fpstack/fpstack/internal/procfs"
	"github.com/fpstack/fpstack/internal/syscalls"
	"github.com/fpstack/fpstack/internal/tracee"
	"github.com/fpstack/fpstack/regs"
)

// callsAfterSignal is how many calls of a thread we watch after an ignored signal has disturbed one.
// Such signals come in bursts, and a watched call has a stop at its exit whoever takes the signal.
const callsAfterSignal = 16

// interruptAwake makes sure of a stop for each thread of a process that is runnable and passes the test.
func (tr *Tracer) interruptAwake(pid int, wanted func(*Task) bool) (found bool) {
	for task := range tr.threads[pid] {
		if task.Stopped || task.needsStop || !wanted(task) {
			continue
		}
		if stat, _ := procfs.ReadStat(task.TID); (stat.State == 'R' || stat.State == 'D') && !stat.Dying {
			task.needsStop = tracee.Interrupt(task.TID) == nil
			found = found || task.needsStop
		}
	}
	return found
}

// beforeResume protects the thread that has been woken for a signal which this task may now take.
func (tr *Tracer) beforeResume(resumed *Task) {
	for more := len(tr.threads[resumed.PID]) > 1; more && tracee.WouldTakeIgnoredSignal(resumed.TID); {
		more = tr.interruptAwake(resumed.PID, func(task *Task) bool { return task != resumed })
	}
}

// beforeReap is for a process whose parent gets SIGCHLD as soon as we reap it.
// A thread there that we have resumed, and that has yet to run, stops again rather than take the signal.
func (tr *Tracer) beforeReap(child *Task) {
	if len(tr.threads[child.Parent]) > 1 && DispositionOf(child.Parent, unix.SIGCHLD) == Ignored {
		tr.interruptAwake(child.Parent, (*Task).justResumed)
	}
}

// afterSignal is for a task that has taken a signal. One from outside comes at a time that we do not choose, so
// the task may have taken it from another thread. There may be time to catch that one, and to prepare for the next.
func (tr *Tracer) afterSignal(taker *Task) {
	const byTkill, every = -6, 100 * time.Millisecond
	var info tracee.Siginfo
	if len(tr.threads[taker.PID]) < 2 || info.Read(taker.TID) != nil || info.Code() == byTkill {
		return
	}
	signal := info.Signal()
	if signal == unix.SIGCHLD && info.Code() > 0 || signal == unix.SIGPIPE || signal == unix.SIGCONT || DispositionOf(taker.TID, signal) != Ignored {
		return
	}
	if taker.justResumed() {
		tr.interruptAwake(taker.PID, func(task *Task) bool { return task != taker })
	}
	if tr.Slept != nil && time.Since(tr.lastWatched) > every && tr.registers.Read(taker.TID) == nil {
		tr.watchFragileCalls(taker, tr.registers.Arch)
		tr.lastWatched = time.Now()
	}
}

// watchFragileCalls has the other threads that are in such calls stop at their exits. That takes a stop and a repair now.
func (tr *Tracer) watchFragileCalls(taker *Task, arch *regs.Arch) {
	for task := range tr.threads[taker.PID] {
		if tr.watchesCalls(task) {
			task.callsToWatch = callsAfterSignal
			continue
		}
		text, _ := os.ReadFile(procfs.Path(task.TID) + "/syscall")
		at, blocked := procfs.ParseSyscall(text)
		if task != taker && !task.Stopped && blocked && tracee.IsFragile(task.PID, task.TID, &syscalls.Call{Arch: arch, Number: at.Number, Args: at.Args}) {
			task.history.Look(task.TID)
			task.callsToWatch, task.needsStop = callsAfterSignal, tracee.Interrupt(task.TID) == nil
		}
	}
}

// justResumed reports whether the task may not have had a CPU since we let it run.
func (t *Task) justResumed() bool {
	const longestQueue = 100 * time.Millisecond
	return time.Since(t.Resumed) < longestQueue
}
