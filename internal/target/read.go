package target

import (
	"cmp"
	"errors"
	"hash/maphash"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/fpstack/fpstack/internal/kernel"
	"github.com/fpstack/fpstack/internal/lang"
	"github.com/fpstack/fpstack/internal/procfs"
	"github.com/fpstack/fpstack/internal/syscalls"
	"github.com/fpstack/fpstack/ptrace"
	"github.com/fpstack/fpstack/regs"
	"github.com/fpstack/fpstack/unwind"
	"github.com/fpstack/fpstack/vmem"
)

// A Stopper stops a thread, captures it and lets it go.
type Stopper func(*ptrace.Thread, *ptrace.Capture) error

// A Thread is a live thread, with what earlier captures have taught us about it.
type Thread struct {
	Handle *ptrace.Thread

	// Blocked says that the last capture found it blocked; Activity is as it was at that moment, or just before the stop.
	Blocked  bool
	Activity ptrace.Activity
	// WhileInCall, if set, runs while it is held in a system call.
	WhileInCall func()

	reach reach
	// inWait is the registers from stopping it in a wait, so that one stop per wait is enough.
	inWait *waitRegisters
	// libraries is the starts of those that its stacks have been in, but that a scan of its copy did not show.
	libraries []uint64
}

type waitRegisters struct {
	regs  regs.Set
	stack uint64 // a hash of the bytes above sp
}

// An Approach is how a capture begins.
type Approach int

// The approaches.
const (
	PeekFirst    Approach = iota // stop the thread only if it is running
	PeekThenStop                 // the same, but stop a blocked one too for its registers, if it cannot tell
	StopFirst
	OnlyRunning // a blocked thread is ErrUnwanted
	OnlyBlocked // a running thread is ErrUnwanted, and none is stopped
)

// ErrUnwanted means that the thread is not in the state that the approach is for.
var ErrUnwanted = errors.New("it is not in the state that is sampled")

// Read captures and unwinds a thread, again if the first copy proves too small.
// If only a later try fails, the earlier result stands.
func (l *Live) Read(t *Thread, how Approach, stop Stopper, r *Reading) error {
	const tries, triesOnDoubt = 8, 3
	for try := range tries {
		if err := l.captureInto(t, how, stop, r); err != nil {
			if try == 0 {
				return err
			}
			r.Stack, r.Float = new(vmem.Snapshot), nil // the copy is no longer that of these frames
			return nil
		}
		proved, err := l.unwindCapture(t, r)
		if err != nil {
			return err
		}
		switch {
		case !proved && try < triesOnDoubt:
		case r.End.Reason == unwind.NotCopied && t.reach.extend(l, r):
		case l.session.capture.Stack.Overflowed():
		case t.Blocked && kernel.HasSyscallFile() && wantsRegisters(how, r) && l.mayStopBlocked(t, r):
			how = StopFirst
		case r.doubtful && try < triesOnDoubt:
		default:
			t.reach.settle(r)
			return nil
		}
	}
	return nil
}

// unwindCapture reports whether all the frames are proved to be in the files that we take them to be in.
// If not, the stack ends at the first that is not.
func (l *Live) unwindCapture(t *Thread, r *Reading) (proved bool, err error) {
	tid := t.Handle.TID
	l.Program.Unwind(tid, r)
	if r.outsideCode() && l.remapIfCheap() {
		l.Program.Unwind(tid, r)
	}
	if (r.outsideCode() || r.End.Reason == unwind.NoUnwindInfo) && l.tornByExecOrExit(t, r) {
		return false, ErrStale
	}
	if r.End.Reason == unwind.NeedsRegister && t.recall(r) {
		l.Program.Unwind(tid, r)
	}
	if r.Syscall != syscalls.None && l.Program.enteringHandler() {
		r.Syscall = syscalls.None
	}
	at := l.firstUnproved(t, r.Frames)
	if at >= 0 && l.remapIfCheap() {
		l.Program.Unwind(tid, r)
		at = l.firstUnproved(t, r.Frames)
	}
	if at >= 0 {
		unknown := r.Frames[at].Frame
		unknown.Image = nil
		r.Frames = append(r.Frames[:at], lang.Frame{Frame: unknown})
		r.End = unwind.End{Reason: unwind.NoCode, Addr: unknown.PC}
	}
	return at < 0, nil
}

// tornByExecOrExit reports whether the mappings that a reading needs are gone: the
// process has ended since, or its registers are still those of the program before.
func (l *Live) tornByExecOrExit(t *Thread, r *Reading) bool {
	return !l.Process.Alive() || t.Blocked && len(r.Frames) <= 1 && strings.HasPrefix(syscalls.Name(l.Program.Process.Arch, r.Syscall), "execve")
}

// ErrStale means that the mappings changed under a capture, which is of no use.
var ErrStale = errors.New("its code was unloaded while it was read")

// captureInto takes one capture. r is left alone if that fails.
func (l *Live) captureInto(t *Thread, how Approach, stop Stopper, r *Reading) (err error) {
	c := &l.session.capture
	c.StackLimit, c.StackEnd = t.reach.limit, t.reach.end
	c.More = func(c *ptrace.Capture) {
		t.reach.copyOthers(l.Process, &c.Stack)
		for _, runtime := range l.Program.runtimes {
			runtime.Capture(t.Handle.TID, &c.Regs, &c.Stack)
		}
		l.copyHeaders(t, c)
		if t.WhileInCall != nil && c.Syscall != syscalls.None {
			t.WhileInCall()
		}
	}
	l.Program.eachRuntime(func(runtime lang.Runtime) { runtime.Prepare(t.Handle.TID) })
	l.session.headers.reserve(len(l.libraries))
	switch how {
	case PeekFirst, PeekThenStop, OnlyBlocked:
		t.Activity, err = t.Handle.Peek(c)
		t.Blocked = err == nil || errors.Is(err, ptrace.ErrMustStop)
		if how == OnlyBlocked && errors.Is(err, ptrace.ErrRunning) {
			return ErrUnwanted
		}
	case OnlyRunning:
		t.Blocked, err = t.Handle.Blocked()
		if err != nil || t.Blocked {
			return cmp.Or(err, ErrUnwanted)
		}
	}
	if how == StopFirst || how == OnlyRunning || errors.Is(err, ptrace.ErrRunning) {
		if l.session.Options.Stop == StopNever {
			return ptrace.ErrRunning
		}
		err = l.stopAndCount(t, stop)
	}
	if how != StopFirst && errors.Is(err, ptrace.ErrNoStop) { // it may have gone into a wait that no stop ends
		if activity, failure := t.Handle.Peek(c); failure == nil {
			t.Activity, t.Blocked, err = activity, true, nil
		}
	}
	if err != nil {
		return err
	}
	waitingAt := r.Regs
	r.Regs, r.Stack, r.Float = c.Regs, &c.Stack, c.Float
	if how == StopFirst && t.Blocked {
		if waitingAt.Arch == regs.ARM64 && waitingAt.SP() == r.Regs.SP() && waitingAt.PC() == r.Regs.PC()+4 {
			r.Regs.Put(l.Program.Process.Arch.PC, waitingAt.PC()) // our stop has put it back before its call
		}
		if waitingAt.SP() != r.Regs.SP() || waitingAt.PC() != r.Regs.PC() {
			t.Blocked, r.Syscall, r.Args = false, c.Syscall, c.SyscallArgs // it has woken since we looked
			return nil
		}
		t.inWait = &waitRegisters{r.Regs, stackHash(r)}
		if c.Syscall == syscalls.None {
			return nil // some machines forget the call when they stop it
		}
	}
	r.Syscall, r.Args = c.Syscall, c.SyscallArgs
	return nil
}

func (l *Live) stopAndCount(t *Thread, stop Stopper) error {
	c := &l.session.capture
	before, _ := t.Handle.Activity()
	if !t.Blocked {
		t.Activity = before
	}
	l.session.Cost.Asked++
	if err := stop(t.Handle, c); err != nil {
		return err
	}
	// Time that it spent waiting for a CPU before it could stop is not of our making.
	const noWait = 50 * time.Microsecond
	if c.Pause > noWait {
		after, _ := t.Handle.Activity()
		if queued := after.Queued - before.Queued; queued > 0 && queued < c.Pause {
			c.Pause -= queued
		}
	}
	l.session.Cost.addStop(c.Pause)
	if c.Repaired {
		l.session.Cost.Repaired++
	}
	if c.Disturbed {
		l.session.Cost.Disturbed++
	}
	return nil
}

func wantsRegisters(how Approach, r *Reading) bool {
	return how == PeekThenStop || how == PeekFirst && r.End.Reason == unwind.NeedsRegister
}

// mayStopBlocked reports whether a blocked thread may be stopped, which it may if it cannot tell.
func (l *Live) mayStopBlocked(t *Thread, r *Reading) bool {
	status, err := t.Handle.Status()
	switch {
	case err != nil || l.session.Options.Stop == StopNever || status.State == 'D':
		return false
	case l.session.Options.Stop == StopAlways || status.State == 'T' || status.State == 't' || r.Syscall == syscalls.None:
		return true
	}
	switch r.Call().Restart() {
	case syscalls.Unnoticed:
		return true
	case syscalls.ByRestartSyscall:
		return !hasSeccomp(t.Handle.TID)
	case syscalls.UnnoticedOnPipe:
		file, _ := os.Readlink(l.Process.Dir() + "/fd/" + strconv.Itoa(int(int32(r.Args[0]))))
		return strings.HasPrefix(file, "pipe:")
	}
	return false
}

// recall gives a reading the registers from an earlier stop, if its stack has not changed since.
func (t *Thread) recall(r *Reading) bool {
	w := t.inWait
	if w == nil || w.regs.PC() != r.Regs.PC() || w.regs.SP() != r.Regs.SP() || w.stack != stackHash(r) {
		return false
	}
	r.Regs = w.regs
	return true
}

var stackSeed = maphash.MakeSeed()

// stackHash covers the innermost frames, where the registers' owners are.
func stackHash(r *Reading) uint64 {
	bytes := r.Stack.Bytes(r.Regs.SP())
	return maphash.Bytes(stackSeed, bytes[:min(len(bytes), 4096)])
}

func hasSeccomp(tid int) bool {
	status, err := procfs.ReadStatus(tid)
	return err != nil || status.Int("Seccomp") != 0
}
