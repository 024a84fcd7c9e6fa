package engine

import (
	"time"

	"golang.org/x/sys/unix"

	"github.com/fpstack/fpstack/internal/syscalls"
	"github.com/fpstack/fpstack/internal/tracee"
	"github.com/fpstack/fpstack/regs"
)

// calls is what we know of a task's system calls.
type calls struct {
	watch   int  // how many more we want to see, if there is no other reason to
	entered bool // the next stop at a system call is sure to be its exit

	number int // of the call that it is in, if inCall
	args   [6]uint64
	inCall bool
	began  time.Duration
	cut    int64 // the kernel's result, if a signal has cut the call off
	// newAction is the action for SIGTRAP that the call is setting, or nil.
	newAction      *sigaction
	suspended      bool // the call was cut, and the stub makes one of ours before it goes on
	emulatesIgnore bool // it is SIG_IGN, which we have turned into SIG_DFL for the length of the call
}

func (t *task) watchesCalls() bool {
	s := t.space()
	guessing := len(s.sites) > 0 && (!s.seesSignals || s.lacksSignalGuard) || s.lacksLoaderGuard && !s.disarmed ||
		(s.lacksFilterGuard || s.bareCallsDue > 0) && s.patcher != nil
	return len(s.calls) > 0 || guessing || t.loading || t.exiting || t.watch > 0 || t.inHandler
}

// abis has the AUDIT_ARCH value of each architecture's own calls. A 64-bit program can make 32-bit ones too.
var abis = [...]struct {
	arch *regs.Arch
	abi  uint32
}{{regs.AMD64, unix.AUDIT_ARCH_X86_64}, {regs.I386, unix.AUDIT_ARCH_I386}}

// atSyscall handles a task's entry to or exit from a system call.
func (e *engine) atSyscall(t *task) {
	var info tracee.SyscallInfo
	s := t.space()
	err := info.ReadNext(t.TID, t.entered)
	t.entered = info.Entering()
	if s.arch == nil || err != nil || s.patcher != nil && s.patcher.Runs(info.PC()) {
		return
	}
	for _, own := range abis {
		if own.arch == s.arch && own.abi != info.ABI {
			t.inCall = false
			return
		}
	}
	if info.Entering() {
		e.enterCall(t, &info)
	} else if t.inCall {
		e.leaveCall(t, info.Value)
	}
}

func (e *engine) enterCall(t *task, info *tracee.SyscallInfo) {
	s := t.space()
	name := syscalls.Name(s.arch, int(info.Value))
	if name == "restart_syscall" && t.inCall {
		return
	}
	cut := t.inCall && t.cut != 0 || t.suspended
	// The stub's transfers are the rest of the program's own. Its other calls are ours.
	if (name == "ppoll" || name == "getsockopt" || name == "sigaltstack") && info.InStub(t.TID, s.arch) {
		t.calls = calls{watch: t.watch, entered: true, number: t.number, began: t.began, suspended: cut}
		return
	}
	began := e.clock.now()
	if cut && t.number == int(info.Value) { // to the program it is still the same call
		began = t.began
	}
	t.calls = calls{watch: t.watch, entered: true, number: int(info.Value), args: info.Args, inCall: true, began: began}
	if name == "prctl" || name == "seccomp" {
		s.bareCallsDue = max(s.bareCallsDue-1, 0)
	}
	if program, confines := filterOf(name, t.args[0], t.args[1], t.args[2]); confines {
		e.beforeFilter(t, program)
	}
	if t.startsOwnTracer(name) {
		t.process.wants = []*process{t.process}
	}
	switch name {
	case "rt_sigaction":
		if unix.Signal(int32(t.args[0])) == unix.SIGTRAP {
			t.enterSigaction()
		}
	case "exit", "exit_group", "execve", "execveat", "rt_sigreturn", "sigreturn":
		// By its exit, if it has one, the stack that made it is gone.
		e.reportCall(t, 0, false)
		t.number = -t.number - 1
	}
}

func (e *engine) leaveCall(t *task, result int64) {
	s := t.space()
	const firstRestart, lastRestart = -516, -512
	call := syscalls.Call{Arch: s.arch, Number: t.number, Args: t.args}
	interrupted := result == -int64(unix.EINTR) && call.Repeatable()
	if (interrupted || result == lastRestart) && e.follower.TimedOut(t.Task) { // the second is gVisor's, on a socket
		timeout, _ := call.Timeout()
		result = timeout.Result // as the program is about to see it
	} else if result >= firstRestart && result <= lastRestart || interrupted {
		t.cut = result
		t.interrupted = t.interrupted || interrupted // the stop at which it is repaired
		return                                       // it goes on, unless a handler runs or job control stops it
	}
	e.reportCall(t, result, true)
	t.inCall, t.watch = false, max(t.watch-1, 0)
	switch syscalls.Name(s.arch, max(t.number, -t.number-1)) {
	case "rt_sigaction":
		if unix.Signal(int32(t.args[0])) == unix.SIGTRAP {
			t.leaveSigaction(result == 0)
		}
	case "rt_sigprocmask", "rt_sigreturn", "sigreturn":
		t.watch = 0
		t.learnMask()
	case "close", "munmap":
		// A loader closes a module once it has mapped all of it, and before it relocates it.
		if t.loading || t.exiting || s.lacksLoaderGuard {
			e.syncSoon(t)
		}
	}
}

// failCall is for a task whose call a signal of the program's own has ended.
func (e *engine) failCall(t *task) {
	// After the first the call is made again if the handler has SA_RESTART, which we cannot see.
	const mayRestart, alwaysRestarts = -512, -513
	if t.cut != alwaysRestarts {
		e.reportCall(t, -int64(unix.EINTR), t.cut != mayRestart)
	}
	t.inCall = false
}

// reportCall reports the call that a stopped task is in, if it is probed.
func (e *engine) reportCall(t *task, result int64, returned bool) {
	var r tracee.Registers
	points := t.space().calls[t.number]
	if len(points) == 0 || !t.inCall || r.Read(t.TID) != nil {
		return
	}
	a := &arrival{task: t, regs: &r.Set, time: e.clock.now()}
	e.drain(t.space())
	for _, b := range points {
		hit := e.newHit(a, b)
		hit.Args, hit.Result, hit.Returned, hit.Duration = t.args, result, returned, a.time-t.began
		e.report(t, hit)
	}
}
