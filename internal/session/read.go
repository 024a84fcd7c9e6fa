package session

import (
	"cmp"
	"errors"
	"hash/maphash"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/fpstack/fpstack/internal/lang"
	"github.com/fpstack/fpstack/internal/procfs"
	"github.com/fpstack/fpstack/internal/syscalls"
	"github.com/fpstack/fpstack/ptrace"
	"github.com/fpstack/fpstack/regs"
	"github.com/fpstack/fpstack/unwind"
	"github.com/fpstack/fpstack/vmem"
)

// A stopper stops a thread, captures it and lets it go.
type stopper func(*ptrace.Thread, *ptrace.Capture) error

// A thread is a live thread, with what earlier captures have taught us about it.
type thread struct {
	*ptrace.Thread
	reach reach

	// blocked says that the last capture found it blocked; activity is then as it was at that moment.
	blocked  bool
	activity ptrace.Activity
	// inWait is the registers from stopping it in a wait, so that one stop per wait is enough.
	inWait *waitRegisters
	// wasQueued says that the last stop found it waiting for a CPU.
	wasQueued bool
}

type waitRegisters struct {
	regs  regs.Set
	stack uint64 // a hash of the bytes above sp
}

// An approach is how a capture begins.
type approach int

const (
	peekFirst approach = iota // stop the thread only if it is running
	stopFirst
	onlyRunning // a blocked thread is errUnwanted
	onlyBlocked // a running thread is errUnwanted, and none is stopped
)

var errUnwanted = errors.New("it is not in the state that is sampled")

// read captures and unwinds a thread, again if the first copy proves too small.
// If only a later try fails, the earlier result stands.
func (l *live) read(t *thread, how approach, stop stopper, r *reading) error {
	const tries, triesOnDoubt = 8, 3
	for try := range tries {
		if err := l.captureInto(t, how, stop, r); err != nil {
			if try > 0 && !errors.Is(err, errStale) {
				r.stack, r.float = new(vmem.Snapshot), nil // the copy is no longer that of these frames
				return nil
			}
			return err
		}
		l.unwind(t.TID, r)
		if r.outsideCode() && l.remapIfCheap() {
			l.unwind(t.TID, r)
		}
		if r.outsideCode() && l.tornByExecOrExit(t, r) {
			return errStale
		}
		if r.end.Reason == unwind.NeedsRegister && t.recall(r) {
			l.unwind(t.TID, r)
		}
		switch {
		case l.repeated && l.replaced(r.frames):
			return errStale
		case r.end.Reason == unwind.NotCopied && t.reach.extend(l, r):
		case l.capture.Stack.Overflowed():
		case how == peekFirst && t.blocked && l.wantsRegisters(r) && l.mayStopBlocked(t, r):
			how = stopFirst
		case r.doubtful && try < triesOnDoubt:
		default:
			t.reach.settle(r)
			return nil
		}
	}
	return nil
}

// tornByExecOrExit reports whether the mappings that a reading needs are gone: the
// process has ended since, or its registers are still those of the program before.
func (l *live) tornByExecOrExit(t *thread, r *reading) bool {
	return !l.process.Alive() || t.blocked && len(r.frames) <= 1 && strings.HasPrefix(syscalls.Name(l.Arch, r.syscall), "execve")
}

// errStale means that the mappings changed under a capture, which is of no use.
var errStale = errors.New("its code was unloaded while it was read")

// captureInto takes one capture. r is left alone if that fails.
func (l *live) captureInto(t *thread, how approach, stop stopper, r *reading) (err error) {
	c := &l.capture
	c.StackLimit, c.StackEnd = t.reach.limit, t.reach.end
	c.More = func(c *ptrace.Capture) {
		t.reach.copyOthers(l.process, &c.Stack)
		for _, capturer := range l.capturers {
			capturer.Capture(t.TID, &c.Regs, &c.Stack)
		}
	}
	for _, runtime := range l.runtimes {
		if preparer, ok := runtime.(lang.Preparer); ok {
			preparer.Prepare(t.TID)
		}
	}
	switch how {
	case peekFirst, onlyBlocked:
		t.activity, err = t.Peek(c)
		if t.blocked = err == nil; how == onlyBlocked && errors.Is(err, ptrace.ErrRunning) {
			return errUnwanted
		}
	case onlyRunning:
		if t.blocked, err = t.Blocked(); err != nil || t.blocked {
			return cmp.Or(err, errUnwanted)
		}
	}
	if how == stopFirst || how == onlyRunning || errors.Is(err, ptrace.ErrRunning) {
		if l.Stop == StopNever {
			return ptrace.ErrRunning
		}
		err = l.stopAndCount(t, stop)
	}
	if how == peekFirst && errors.Is(err, ptrace.ErrNoStop) { // it may have gone into a wait that no stop ends
		if activity, failure := t.Peek(c); failure == nil {
			t.activity, t.blocked, err = activity, true, nil
		}
	}
	if err != nil {
		return err
	}
	waitingAt := r.regs
	r.regs, r.stack, r.float = c.Regs, &c.Stack, c.Float
	if how == stopFirst && t.blocked {
		if waitingAt.Arch == regs.ARM64 && waitingAt.SP() == r.regs.SP() && waitingAt.PC() == r.regs.PC()+4 {
			r.regs.Put(l.Arch.PC, waitingAt.PC()) // our stop has put it back before its call
		}
		t.inWait = &waitRegisters{r.regs, stackHash(r)}
		if c.Syscall == syscalls.None {
			return nil // some machines forget the call when they stop it
		}
	}
	r.syscall, r.args = c.Syscall, c.SyscallArgs
	return nil
}

func (l *live) stopAndCount(t *thread, stop stopper) error {
	c := &l.capture
	before, _ := t.Activity()
	l.cost.asked++
	if err := stop(t.Thread, c); err != nil {
		return err
	}
	// Time that it spent waiting for a CPU before it could stop is not of our making.
	after, _ := t.Activity()
	const waking = 10 * time.Microsecond
	queued := after.Queued - before.Queued
	if t.wasQueued = queued > waking; queued > 0 && queued < c.Pause {
		c.Pause -= queued
	}
	l.cost.addStop(c.Pause)
	if c.Repaired {
		l.cost.repaired++
	}
	if c.Disturbed {
		l.cost.disturbed++
	}
	return nil
}

func (l *live) wantsRegisters(r *reading) bool {
	return r.end.Reason == unwind.NeedsRegister || !l.repeated && (l.Regs || l.Args || l.Locals || l.Stop == StopAlways)
}

// mayStopBlocked reports whether a blocked thread may be stopped, which it may if it cannot tell.
func (l *live) mayStopBlocked(t *thread, r *reading) bool {
	status, err := t.Status()
	switch {
	case err != nil || l.Stop == StopNever || l.confirming || status.State == 'D':
		return false
	case l.Stop == StopAlways || status.State == 'T' || status.State == 't' || r.syscall == syscalls.None:
		return true
	}
	call := syscalls.Call{Arch: l.Arch, Number: r.syscall, Args: r.args}
	switch call.Restart() {
	case syscalls.Unnoticed:
		return true
	case syscalls.ByRestartSyscall:
		return !hasSeccomp(t.TID)
	case syscalls.UnnoticedOnPipe:
		file, _ := os.Readlink(l.process.Dir() + "/fd/" + strconv.Itoa(int(int32(r.args[0]))))
		return strings.HasPrefix(file, "pipe:")
	}
	return false
}

// recall gives a reading the registers from an earlier stop, if its stack has not changed since.
func (t *thread) recall(r *reading) bool {
	w := t.inWait
	if w == nil || w.regs.PC() != r.regs.PC() || w.regs.SP() != r.regs.SP() || w.stack != stackHash(r) {
		return false
	}
	r.regs = w.regs
	return true
}

var stackSeed = maphash.MakeSeed()

// stackHash covers the innermost frames, where the registers' owners are.
func stackHash(r *reading) uint64 {
	bytes := r.stack.Bytes(r.regs.SP())
	return maphash.Bytes(stackSeed, bytes[:min(len(bytes), 4096)])
}

func hasSeccomp(tid int) bool {
	status, err := procfs.ReadStatus(tid)
	return err != nil || status.Int("Seccomp") != 0
}
