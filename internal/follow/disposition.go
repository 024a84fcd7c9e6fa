package follow

import (
	"slices"

	"golang.org/x/sys/unix"

	"github.com/fpstack/fpstack/internal/kernel"
	"github.com/fpstack/fpstack/internal/procfs"
	"github.com/fpstack/fpstack/internal/tracee"
)

// A Disposition is what a signal will do when it is delivered.
type Disposition int

// The dispositions.
const (
	Handled Disposition = iota
	Ignored
	Stops
	Ends
	Crashes // it ends the process, with a core if limits allow
	Unknown // the kernel does not say
)

// DispositionOf says what a signal will do to a thread.
func DispositionOf(tid int, signal unix.Signal) Disposition {
	if !kernel.HasSignalMasks() {
		return Unknown
	}
	status, err := procfs.ReadStatus(tid)
	switch {
	case err != nil || status.Bit("SigCgt", int(signal)-1):
		return Handled
	case status.Bit("SigIgn", int(signal)-1):
		return Ignored
	}
	return byDefault(signal)
}

// byDefault says what a signal does unless the program has chosen otherwise.
func byDefault(signal unix.Signal) Disposition {
	switch signal {
	case unix.SIGCHLD, unix.SIGWINCH, unix.SIGURG, unix.SIGCONT:
		return Ignored
	case unix.SIGSTOP, unix.SIGTSTP, unix.SIGTTIN, unix.SIGTTOU:
		return Stops
	}
	if CanCrash(signal) {
		return Crashes
	}
	return Ends
}

// CanCrash reports whether a signal's default action is a core dump.
func CanCrash(signal unix.Signal) bool {
	switch signal {
	case unix.SIGSEGV, unix.SIGBUS, unix.SIGILL, unix.SIGFPE, unix.SIGABRT, unix.SIGTRAP,
		unix.SIGSYS, unix.SIGQUIT, unix.SIGXCPU, unix.SIGXFSZ:
		return true
	}
	return false
}

// faultsForever reports whether a fault that should be fatal will only repeat itself.
// The kernel spares the first process of a PID namespace for as long as it is traced.
func faultsForever(task *Task, signal unix.Signal) bool {
	var info tracee.Siginfo
	if signal != unix.SIGSEGV && signal != unix.SIGBUS && signal != unix.SIGILL && signal != unix.SIGFPE ||
		info.Read(task.TID) != nil || info.Code() <= 0 || DispositionOf(task.TID, signal) != Crashes {
		return false
	}
	status, _ := procfs.ReadStatus(task.TID)
	return slices.Contains(status.Ints("NStgid"), 1)
}
