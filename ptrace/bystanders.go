package ptrace

// The kernel drops a signal that a process ignores, unless the thread that it is sent through is traced:
// the main thread, or for SIGCHLD the one that forked. While we hold such a thread, the kernel wakes another
// for the signal, and that one's call may fail or return short. So for that time we seize, without stopping
// them, the threads whose calls would. One that is woken then stops, and its call is repaired.

import (
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/fpstack/fpstack/internal/kernel"
	"github.com/fpstack/fpstack/internal/procfs"
	"github.com/fpstack/fpstack/internal/syscalls"
	"github.com/fpstack/fpstack/internal/tracee"
)

// fragileThreads is the threads of a process that have been seen in a call that a signal ends for good.
type fragileThreads struct {
	list        []*bystander
	threadCount int
	scanned     time.Time
	scanTook    time.Duration
	// Before the scan: the signals that were ignored, and the CPU time of all but one thread.
	ignored   uint64
	but       *Thread
	othersRan time.Duration
}

// A bystander is such a thread.
type bystander struct {
	*Thread
	history       tracee.CallHistory
	wait          waitClock
	turnsAtDetach uint64

	// Of one stop:
	seized, wasBlocked, interrupted bool
	signalled                       bool // an ignored signal is known to have come
}

// bystandersOf returns the threads that a stop of t could disturb.
func (p *Process) bystandersOf(t *Thread) []*bystander {
	const soonest, share = 20 * time.Millisecond, 100 // a hundredth of our time
	f := &p.fragile
	count, age := p.ThreadCount(), time.Since(f.scanned)
	if count == 1 || !kernel.HasSyscallFile() {
		return nil
	}
	if t.TID != p.pid {
		if child, known := t.latestChild(); known && child == 0 {
			return nil
		}
	}
	if age > max(soonest, share*f.scanTook) || count != f.threadCount && age > share/10*f.scanTook {
		f.scanned = time.Now()
		if p.othersMayHaveMoved(t) || count != f.threadCount {
			before := ownCPUTime()
			p.scanFragile()
			f.threadCount, f.scanTook = count, ownCPUTime()-before
		}
	}
	return slices.DeleteFunc(slices.Clone(f.list), func(b *bystander) bool { return b.Thread == t })
}

// othersMayHaveMoved reports whether a scan could find anything that the last did not. A thread
// must run in order to enter a call, and the process's clock tells that for thousands at once.
func (p *Process) othersMayHaveMoved(t *Thread) bool {
	f := &p.fragile
	status, _ := procfs.ReadStatus(p.through)
	ignored := tracee.IgnoredSignals(status)
	all, exists := procfs.CPUTime(p.pid)
	own, err := t.Activity()
	same := exists && err == nil && ignored == f.ignored && t == f.but && all-own.Running == f.othersRan
	f.ignored, f.but, f.othersRan = ignored, t, all-own.Running
	return !same
}

func ownCPUTime() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_THREAD_CPUTIME_ID, &now) // it fails only for a bad pointer
	return time.Duration(now.Nano())
}

func (p *Process) scanFragile() {
	// The kernel raises the first two for one thread, and the third comes to a process that is stopped.
	const harmless = (1<<unix.SIGPIPE | 1<<unix.SIGXFSZ | 1<<unix.SIGCONT) >> 1
	known := map[int]*bystander{}
	for _, b := range p.fragile.list {
		known[b.TID] = b
	}
	p.fragile.list = nil
	if p.fragile.ignored&^harmless == 0 {
		return
	}
	threads, _ := p.Threads()
	for _, t := range threads {
		if b := known[t.TID]; b != nil && b.Thread == t {
			p.fragile.list = append(p.fragile.list, b)
		} else if at, blocked := t.callNow(); blocked && tracee.IsFragile(p.pid, t.TID, &syscalls.Call{Arch: p.arch, Number: at.Number, Args: at.Args}) {
			p.fragile.list = append(p.fragile.list, &bystander{Thread: t})
		}
	}
}

// callNow is blockedAt with no effect on what the caller's own looks have found.
func (t *Thread) callNow() (at procfs.Blocked, blocked bool) {
	text, err := t.read(syscallFile)
	if err != nil {
		return at, false
	}
	return procfs.ParseSyscall(text)
}

// awaitTurn waits until a bystander that we let go at the last stop has run. The first thing that it
// does is to look for signals, so it could take one that the coming stop sends to another.
func (b *bystander) awaitTurn() {
	const patience = 50 * time.Millisecond
	for start := time.Now(); b.turnsAtDetach != 0 && time.Since(start) < patience; tracee.Sleep(50 * time.Microsecond) {
		if now, err := b.Activity(); err != nil || now.Turns != b.turnsAtDetach {
			break
		}
	}
	b.turnsAtDetach = 0
}

// seize is called on the guard's thread, as are the rest.
func (b *bystander) seize() {
	b.history, b.interrupted, b.signalled = tracee.CallHistory{}, false, false
	b.seized = tracee.Seize(b.TID, 0) == nil
	// The file is bound to the thread, so this also shows that its number has not passed to another.
	activity, err := b.Activity()
	if err != nil || !b.seized {
		b.seized = false
		return
	}
	_, b.wasBlocked = b.callNow()
	b.history.Look(b.TID)
	b.wait.look(b.TID, activity, b.wasBlocked)
}

// interruptIfAwake reports whether it has interrupted the thread.
func (b *bystander) interruptIfAwake() bool {
	if _, blocked := b.callNow(); !b.seized || b.interrupted || blocked {
		return false
	}
	return b.interrupt()
}

func (b *bystander) interrupt() bool {
	if stat, err := b.stat(); err == nil && !stat.Dying && !stat.Dead() {
		b.interrupted = tracee.Interrupt(b.TID) == nil
	}
	return b.interrupted
}

// settle repairs the thread's call if it has stopped or is about to, and lets it go if so.
func (b *bystander) settle(thread *tracee.Thread) tracee.Effect {
	event, _ := tracee.Poll(b.TID)
	if event.Kind == tracee.Nothing && b.interrupted {
		event, _ = b.halter.Halt(thread, b.TID, b.state)
	}
	if event.Kind == tracee.Nothing || event.Kind == tracee.Exited {
		return tracee.Harmless
	}
	activity, _ := b.Activity()
	b.seized, b.turnsAtDetach = false, activity.Turns
	defer func() { _ = tracee.Detach(b.TID, event.Pass()) }()
	var r tracee.Registers
	if event.Kind == tracee.GroupStopped || r.Read(b.TID) != nil {
		return tracee.Harmless
	}
	if !b.signalled && event.Kind == tracee.Interrupted {
		r.AvoidRestartSyscall()
	}
	if _, ok := r.Call.Timeout(); ok && r.Failed() {
		limit, _ := tracee.TimeLimit(b.process.pid, b.TID, &r.Call)
		if b.wait.stopped(b.TID, activity, limit, b.signalled || event.Kind == tracee.Signalled) {
			_ = r.TimeOut()
			return tracee.Harmless
		}
	}
	return r.Repair(&b.history, &b.process.stub)
}
