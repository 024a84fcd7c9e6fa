// Package tracee makes the ptrace and wait calls. It is the only code that knows
// the machine it was built for.
//
// All calls about one tracee must come from one OS thread: see [OnOwnThread].
// None allocates, so all may be made while a thread of the target waits; the
// exception is for a thread whose system call a stop has interrupted.
package tracee

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// Seize starts tracing a thread without stopping it. Unlike PTRACE_ATTACH it
// sends no SIGSTOP, which would outlive a tracer that died.
func Seize(tid, options int) error {
	if Forbidden() {
		return ErrForbidden
	}
	// This is the one request that can sleep, during an exec, so the scheduler is told.
	_, _, errno := unix.Syscall6(unix.SYS_PTRACE, unix.PTRACE_SEIZE, uintptr(tid), 0, uintptr(options), 0, 0)
	return errorOf(errno)
}

// Interrupt asks a seized thread to stop.
func Interrupt(tid int) error { return request(unix.PTRACE_INTERRUPT, tid, 0, 0) }

// Detach lets a stopped thread go, with a signal to deliver or 0.
func Detach(tid int, signal unix.Signal) error {
	return request(unix.PTRACE_DETACH, tid, 0, uintptr(signal))
}

// Continue resumes a stopped thread, with a signal to deliver or 0.
func Continue(tid int, signal unix.Signal) error {
	return request(unix.PTRACE_CONT, tid, 0, uintptr(signal))
}

// ContinueToSyscall is Continue up to the next entry to or exit from a system call.
func ContinueToSyscall(tid int, signal unix.Signal) error {
	return request(unix.PTRACE_SYSCALL, tid, 0, uintptr(signal))
}

// Listen leaves a thread in its group-stop, from which Continue would wake it.
func Listen(tid int) error {
	Acknowledge(tid) // or gVisor would report it again and again
	return request(unix.PTRACE_LISTEN, tid, 0, 0)
}

// EventMessage returns the number that goes with a fork, clone or exec event.
func EventMessage(tid int) (int, error) {
	var message uint64
	err := requestInto(unix.PTRACE_GETEVENTMSG, tid, 0, unsafe.Pointer(&message))
	return int(message), err
}

// transferSet reads or writes the register set with this ELF note type, and returns its size.
func transferSet(op, tid int, note uintptr, data []byte) (int, error) {
	vector := unix.Iovec{Base: &data[0], Len: uint64(len(data))}
	err := requestInto(op, tid, note, unsafe.Pointer(&vector))
	return int(vector.Len), err
}

func request(op, tid int, addr, data uintptr) error {
	_, _, errno := unix.RawSyscall6(unix.SYS_PTRACE, uintptr(op), uintptr(tid), addr, data, 0, 0)
	return errorOf(errno)
}

func requestInto(op, tid int, addr uintptr, data unsafe.Pointer) error {
	_, _, errno := unix.RawSyscall6(unix.SYS_PTRACE, uintptr(op), uintptr(tid), addr, uintptr(data), 0, 0)
	return errorOf(errno)
}

func errorOf(errno unix.Errno) error {
	if errno == 0 {
		return nil
	}
	return errno
}
