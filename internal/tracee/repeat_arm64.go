package tracee

import (
	"errors"
	"os"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/fpstack/fpstack/internal/procfs"
	"github.com/fpstack/fpstack/internal/syscalls"
)

var errMayBeGenuine = errors.New("a signal handler may have caused the EINTR")

// repeatCall puts the thread back before its system call, since it is too late to ask the kernel to.
//
// A thread that has just returned from a signal handler looks the same as one
// that we interrupted, but its EINTR is genuine and its first argument is lost.
// So with handlers about, only a wait for epoll is repeated, where both can be checked.
func (r *Registers) repeatCall() error {
	status, err := procfs.ReadStatus(r.tid)
	if err != nil {
		return err
	}
	caught := status.Mask("SigCgt")
	due := (status.Mask("SigPnd") | status.Mask("ShdPnd")) &^ status.Mask("SigBlk")
	if caught&(due|r.signalInHand()) != 0 {
		return nil // a handler is about to run, so EINTR is right
	}
	if r.handlerRanHere() || caught&^neverInAWait != 0 && !r.inPlainEpoll() {
		return errMayBeGenuine
	}
	r.Put(r.Arch.PC, r.PC()-svcSize)
	r.Put(r.Arch.SyscallArgs[0], r.Call.Args[0])
	r.rewound = true
	return r.Write()
}

// neverInAWait is the faults, and glibc's own 32 and 33, whose handlers run on the thread's stack or end it.
const neverInAWait = (1<<unix.SIGSEGV | 1<<unix.SIGBUS | 1<<unix.SIGILL | 1<<unix.SIGFPE | 1<<unix.SIGABRT | 1<<32 | 1<<33) >> 1

// signalInHand returns the bit of the signal that the thread is stopped to receive, if any.
func (r *Registers) signalInHand() uint64 {
	var info Siginfo
	if info.Read(r.tid) != nil || info.Code()>>8 == unix.PTRACE_EVENT_STOP {
		return 0
	}
	return 1 << (info.Signal() - 1)
}

// handlerRanHere looks below the stack pointer for a signal frame that returns to this very place.
func (r *Registers) handlerRanHere() bool {
	const frameRecord, signalFrame, savedSP = 16, 4688, 128 + 176 + 8 + 31*8
	at := r.SP()&^15 - frameRecord - signalFrame + savedSP
	return r.peek(at) == r.SP() && r.peek(at+8) == r.PC()
}

// inPlainEpoll excludes a wait with a signal mask of its own, which must not miss a signal that comes now.
func (r *Registers) inPlainEpoll() bool {
	const maskArgument = 4
	if !slices.Contains([]string{"epoll_pwait", "epoll_pwait2"}, syscalls.Name(r.Arch, r.Call.Number)) || r.Call.Args[maskArgument] != 0 {
		return false
	}
	file, _ := os.Readlink(procfs.Path(r.tid) + "/fd/" + strconv.Itoa(int(int32(r.Call.Args[0]))))
	return file == "anon_inode:[eventpoll]"
}
