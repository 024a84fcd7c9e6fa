package tracee

import (
	"fmt"
	"runtime"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// ErrForbidden means that a seccomp filter keeps us from calling ptrace.
var ErrForbidden = fmt.Errorf("forbidden by seccomp: %w", unix.EPERM)

// Forbidden reports whether a seccomp filter forbids ptrace. A filter may punish
// the attempt with death, so a child makes it.
var Forbidden = sync.OnceValue(func() bool {
	if mode, err := unix.PrctlRetInt(unix.PR_GET_SECCOMP, 0, 0, 0, 0); err != nil || mode == 0 {
		return false
	}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var ours unix.Sigset_t
	_ = unix.PthreadSigmask(unix.SIG_SETMASK, &unix.Sigset_t{Val: [16]uint64{^uint64(0)}}, &ours)
	pid := forkProbe()
	_ = unix.PthreadSigmask(unix.SIG_SETMASK, &ours, nil)
	var status unix.WaitStatus
	for pid > 0 {
		if _, err := unix.Wait4(pid, &status, 0, nil); err != unix.EINTR {
			break
		}
	}
	return status != 0
})

// forkProbe starts a child that asks to trace no process at all, which the kernel itself answers with ESRCH.
//
//go:nosplit
//go:norace
func forkProbe() int {
	pid, _, errno := syscall.RawSyscall6(unix.SYS_CLONE, uintptr(unix.SIGCHLD), 0, 0, 0, 0, 0)
	if pid != 0 || errno != 0 {
		return int(pid)
	}
	_, _, _ = syscall.RawSyscall6(unix.SYS_PRCTL, unix.PR_SET_DUMPABLE, 0, 0, 0, 0, 0)
	_, _, errno = syscall.RawSyscall6(unix.SYS_PTRACE, unix.PTRACE_SEIZE, 0, 0, 0, 0, 0)
	for {
		_, _, _ = syscall.RawSyscall6(unix.SYS_EXIT_GROUP, uintptr(errno^unix.ESRCH), 0, 0, 0, 0, 0)
	}
}
