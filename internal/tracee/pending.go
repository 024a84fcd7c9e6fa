package tracee

import (
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/fpstack/fpstack/internal/procfs"
)

// ignoredByDefault has a bit for each signal that does nothing unless it is caught.
const ignoredByDefault = (1<<unix.SIGCHLD | 1<<unix.SIGWINCH | 1<<unix.SIGURG | 1<<unix.SIGCONT) >> 1

// IgnoredSignals returns a bit for each signal that a process ignores, by choice or by default.
func IgnoredSignals(status procfs.Status) uint64 {
	return status.Mask("SigIgn") | ignoredByDefault&^status.Mask("SigCgt")
}

// WouldTakeIgnoredSignal reports whether a stopped thread, once resumed, may take an ignored signal that
// was sent to its whole process. The kernel has then woken another thread for that signal,
// whose call fails, and which would go on with no stop at which that could be repaired.
func WouldTakeIgnoredSignal(tid int) bool {
	const shared = 1 // PTRACE_PEEKSIGINFO_SHARED
	request := struct {
		offset       uint64
		flags, count uint32
	}{flags: shared, count: 1}
	var first Siginfo
	found, _, errno := unix.RawSyscall6(unix.SYS_PTRACE, unix.PTRACE_PEEKSIGINFO, uintptr(tid),
		uintptr(unsafe.Pointer(&request)), uintptr(unsafe.Pointer(&first)), 0, 0)
	if errno != 0 || found == 0 {
		return false
	}
	status, _ := procfs.ReadStatus(tid)
	// If it has been taken meanwhile, another may have come: only the look just before a resume counts.
	return status.Mask("ShdPnd") == 0 || status.Mask("ShdPnd")&^status.Mask("SigBlk")&IgnoredSignals(status) != 0
}
