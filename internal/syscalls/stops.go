package syscalls

import (
	"golang.org/x/sys/unix"

	"github.com/fpstack/fpstack/regs"
)

// A Call is a system call with its arguments.
type Call struct {
	Arch   *regs.Arch
	Number int
	Args   [6]uint64
}

// A Restart is how the kernel carries on with a blocked call after a stop.
type Restart int

const (
	// Noticed means that the program can tell: by EINTR, a short result or a later timeout.
	Noticed Restart = iota
	// Unnoticed means that the call starts again as if nothing had happened.
	Unnoticed
	// ByRestartSyscall is Unnoticed, unless a seccomp filter forbids restart_syscall.
	ByRestartSyscall
	// UnnoticedOnPipe is Unnoticed if the first argument is a pipe; a socket may have a timeout.
	UnnoticedOnPipe
)

// Restart says what a stop does to a thread that is blocked in the call.
func (c *Call) Restart() Restart {
	untimed := func(timeout int, otherwise Restart) Restart {
		if c.Args[timeout] == 0 {
			return Unnoticed
		}
		return otherwise
	}
	switch known(c.Arch, c.Number) {
	case "pause", "sigsuspend", "rt_sigsuspend", "wait4", "waitid", "waitpid", "restart_syscall":
		return Unnoticed
	case "futex", "futex_time64":
		return untimed(3, ByRestartSyscall)
	case "nanosleep", "clock_nanosleep", "clock_nanosleep_time64", "poll":
		return ByRestartSyscall
	case "select", "_newselect", "pselect6", "pselect6_time64":
		return untimed(4, Noticed)
	case "ppoll", "ppoll_time64":
		return untimed(2, Noticed)
	case "read", "readv":
		return UnnoticedOnPipe
	}
	return Noticed
}

// Sleeps reports whether the call is made in order to wait, rather than to work or to poll.
func (c *Call) Sleeps() bool {
	const futexOperation, futexWait, futexWaitBitset = 0x7f, 0, 9
	switch known(c.Arch, c.Number) {
	case "futex", "futex_time64":
		return c.Args[1]&futexOperation == futexWait || c.Args[1]&futexOperation == futexWaitBitset
	case "poll":
		return int32(c.Args[2]) != 0
	case "epoll_wait", "epoll_pwait":
		return int32(c.Args[3]) != 0
	case "nanosleep", "clock_nanosleep", "clock_nanosleep_time64", "restart_syscall", "pause", "rt_sigsuspend",
		"rt_sigtimedwait", "select", "_newselect", "pselect6", "ppoll", "epoll_pwait2", "wait4", "waitid":
		return true
	}
	return false
}

// Repeatable reports whether the call can be made again when it fails with EINTR. close cannot.
func (c *Call) Repeatable() bool {
	if _, ok := c.Timeout(); ok {
		return true
	}
	return c.operation() == "semop" || c.operation() == "splice"
}

// operation is the name of the call or, where i386 has one call for a whole family, of the member.
func (c *Call) operation() string {
	member := func(names []string, index uint64) string { return names[min(index, uint64(len(names)-1))] }
	name := known(c.Arch, c.Number)
	switch name {
	case "socketcall":
		return member(socketOperations[:], c.Args[0])
	case "ipc":
		return member(ipcOperations[:], c.Args[0]&0xffff)
	}
	return name
}

// These have only the members that a stop can disturb, and end with an empty name.
var (
	socketOperations = [22]string{
		3: "connect", 5: "accept", 9: "sendto", 10: "recvfrom", 11: "sendto", 12: "recvfrom",
		16: "sendmsg", 17: "recvmsg", 18: "accept4", 19: "recvmmsg", 20: "sendmmsg",
	}
	ipcOperations = [6]string{1: "semop", 4: "ipc_semtimedop"}
)

// Packed reports whether the call's own arguments lie in memory, at Args[1].
func (c *Call) Packed() bool { return known(c.Arch, c.Number) == "socketcall" }

// A Timeout says where a call that a stop fails with EINTR keeps its time limit.
type Timeout struct {
	Form   TimeoutForm
	Arg    int   // the argument that holds the limit, or the socket
	Result int64 // what the call returns when the time is up
}

// A TimeoutForm is how a time limit is given.
type TimeoutForm int

// The forms of a time limit.
const (
	Milliseconds  TimeoutForm = iota // negative for none
	Timespec                         // a pointer to two words; null for none
	Timespec64                       // the same with 64-bit fields on any machine
	UringArgument                    // a pointer to io_uring_getevents_arg, if the flags say so
	ReceiveOption                    // SO_RCVTIMEO
	SendOption                       // SO_SNDTIMEO
)

// Timeout describes the time limit of a repeatable call that can have one.
func (c *Call) Timeout() (Timeout, bool) {
	const again = -int64(unix.EAGAIN)
	switch c.operation() {
	case "epoll_wait", "epoll_pwait":
		return Timeout{Milliseconds, 3, 0}, true
	case "epoll_pwait2":
		return Timeout{Timespec64, 3, 0}, true
	case "semtimedop":
		return Timeout{Timespec, 3, again}, true
	case "ipc_semtimedop":
		return Timeout{Timespec, 5, again}, true
	case "semtimedop_time64":
		return Timeout{Timespec64, 3, again}, true
	case "rt_sigtimedwait":
		return Timeout{Timespec, 2, again}, true
	case "rt_sigtimedwait_time64":
		return Timeout{Timespec64, 2, again}, true
	case "io_getevents":
		return Timeout{Timespec, 4, 0}, true
	case "io_uring_enter":
		return Timeout{UringArgument, 4, -int64(unix.ETIME)}, true
	case "connect": // made again, it goes on waiting for the same connection
		return Timeout{SendOption, 0, -int64(unix.EINPROGRESS)}, true
	case "read", "readv", "preadv2", "recvfrom", "recvmsg", "recvmmsg", "recvmmsg_time64", "accept", "accept4":
		return Timeout{ReceiveOption, 0, again}, true
	case "write", "writev", "pwritev2", "sendto", "sendmsg", "sendmmsg", "sendfile", "sendfile64":
		return Timeout{SendOption, 0, again}, true
	}
	return Timeout{}, false
}
