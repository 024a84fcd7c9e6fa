package tracee

import (
	"syscall"
	"unsafe"
)

// Sigaction is the kernel's struct sigaction. Only its first two fields lie alike on every machine.
type Sigaction struct {
	Handler uintptr
	Flags   uint64
	_       [2]uint64
}

// Ignore is SIG_IGN; the zero Handler is SIG_DFL.
const Ignore = 1

// SwapSigaction is rt_sigaction on our own process, behind the back of Go's runtime.
// It may be called between fork and exec.
//
//go:nosplit
//go:norace
func SwapSigaction(signal uintptr, set, old *Sigaction) syscall.Errno {
	_, _, errno := syscall.RawSyscall6(syscall.SYS_RT_SIGACTION, signal, uintptr(unsafe.Pointer(set)), uintptr(unsafe.Pointer(old)), 8, 0, 0)
	return errno
}
