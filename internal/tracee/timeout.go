package tracee

import (
	"errors"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/fpstack/fpstack/internal/kernel"
	"github.com/fpstack/fpstack/internal/procfs"
	"github.com/fpstack/fpstack/internal/stub"
	"github.com/fpstack/fpstack/internal/syscalls"
)

// TimeLimit returns the time limit of the call that a thread of a process is in, or zero if it
// has none. It reports false for a socket that we may not ask: see [Registers.AskTimeLimit].
func TimeLimit(pid, tid int, call *syscalls.Call) (limit time.Duration, known bool) {
	timeout, ok := call.Timeout()
	if !ok {
		return 0, true
	}
	memory, arg := Memory(tid), timeoutArgument(tid, call, timeout)
	switch timeout.Form {
	case syscalls.Milliseconds:
		return time.Duration(max(int32(arg), 0)) * time.Millisecond, true
	case syscalls.Timespec:
		return memory.timespec(arg, call.Arch.WordSize), true
	case syscalls.Timespec64:
		return memory.timespec(arg, 8), true
	case syscalls.UringArgument:
		const extendedArgument, absoluteTime, timespecAt = 1 << 3, 1 << 5, 16
		if call.Args[3]&(extendedArgument|absoluteTime) != extendedArgument {
			return 0, true
		}
		return memory.timespec(memory.integer(arg+timespecAt, 8), 8), true
	}
	return socketTimeout(pid, tid, int(int32(arg)), socketOption(timeout))
}

// TimeOut makes the wait that the thread is leaving return as it does when its time is up.
func (r *Registers) TimeOut() error {
	timeout, _ := r.Call.Timeout()
	if timeout.Result == -int64(unix.EINPROGRESS) { // connect, which fails in another way on a Unix socket
		address := timeoutArgument(r.tid, &r.Call, syscalls.Timeout{Arg: 1})
		if Memory(r.tid).integer(address, 2) == unix.AF_UNIX {
			timeout.Result = -int64(unix.EAGAIN)
		}
	}
	return r.SetResult(timeout.Result)
}

// IsFragile reports whether any signal, even an ignored one, may end for good the call that a thread is blocked in.
func IsFragile(pid, tid int, call *syscalls.Call) bool {
	transfer, _ := call.Transfer()
	timeout, _ := call.Timeout()
	switch {
	case !call.Repeatable():
		return false
	case timeout.Form != syscalls.ReceiveOption, call.Packed(), transfer.Socket && call.Args[transfer.Flags]&unix.MSG_WAITALL != 0:
		return true
	}
	limit, known := TimeLimit(pid, tid, call)
	return limit > 0 || !known
}

func timeoutArgument(tid int, call *syscalls.Call, timeout syscalls.Timeout) uint64 {
	if size := call.Arch.WordSize; call.Packed() {
		return Memory(tid).integer(call.Args[1]+uint64(timeout.Arg*size), size)
	}
	return call.Args[timeout.Arg]
}

func socketOption(timeout syscalls.Timeout) int {
	if timeout.Form == syscalls.ReceiveOption {
		return unix.SO_RCVTIMEO
	}
	return unix.SO_SNDTIMEO
}

// longestWait is in seconds. Anything longer counts as no limit.
const longestWait = 1 << 31

func (m Memory) timespec(addr uint64, fieldSize int) time.Duration {
	seconds := m.integer(addr, fieldSize)
	if addr == 0 || seconds > longestWait {
		return 0
	}
	return time.Duration(seconds)*time.Second + time.Duration(uint32(m.integer(addr+uint64(fieldSize), fieldSize)))
}

// RestartsOnSocket reports whether the thread is leaving a read or write of a socket, which is to start again with its whole
// timeout. Only gVisor does that: Linux fails the call if the socket has one.
func (r *Registers) RestartsOnSocket() bool {
	const restartAsHandlerSays = 512 // ERESTARTSYS
	if r.Result() != -restartAsHandlerSays || r.Call.Number == syscalls.None || kernel.HasSyscallFile() {
		return false
	}
	switch syscalls.Name(r.Arch, r.Call.Number) {
	case "read", "readv", "write", "writev":
		return isSocket(r.tid, int(int32(r.Call.Args[0])))
	}
	return false
}

func isSocket(tid, fd int) bool {
	file, _ := os.Readlink(procfs.Path(tid) + "/fd/" + strconv.Itoa(fd))
	return strings.HasPrefix(file, "socket:")
}

// socketTimeout asks a copy of the thread's descriptor.
func socketTimeout(pid, tid, fd, option int) (limit time.Duration, known bool) {
	// Any other file has no time limit, and closing a copy of it could flush it.
	if !isSocket(tid, fd) {
		return 0, true
	}
	process, err := unix.PidfdOpen(pid, 0)
	if err != nil {
		return 0, false
	}
	defer unix.Close(process)
	socket, err := unix.PidfdGetfd(process, fd, 0)
	if err != nil {
		return 0, false
	}
	defer unix.Close(socket)
	value, err := unix.GetsockoptTimeval(socket, unix.SOL_SOCKET, option)
	if err != nil || value.Sec > longestWait {
		return 0, true
	}
	return time.Duration(value.Nano()), true
}

var errFiltered = errors.New("a seccomp filter may forbid the call")

// AskTimeLimit is for a thread whose wait on a socket has failed with EINTR. The thread asks for the
// socket's timeout itself, and then makes its call again. At the next exit from a system call,
// [Registers.AskedTimeLimit] has the answer. The receiver stays as it is, and writing it cancels all that.
func (r *Registers) AskTimeLimit(s *Stub) error {
	if !allowsOurCalls(r.tid) {
		return errFiltered
	}
	asking, again := *r, r.frame()
	again.PC -= uint64(len(callInstruction(r.Arch)))
	again.Result = r.Call.Args[0]
	if stub.NumberRegister(r.Arch) == r.Arch.Result {
		again.Result = uint64(r.Call.Number)
	}
	timeout, _ := r.Call.Timeout()
	socket := timeoutArgument(r.tid, &r.Call, timeout)
	if err := asking.inject(s, again, func(b *stub.Builder) {
		b.Steps = append(b.Steps, askTimeout(b, socket, socketOption(timeout)))
	}); err != nil {
		return err
	}
	return asking.Write()
}

// AskedTimeLimit returns the socket's timeout that a thread in the stub has found, or zero.
func (r *Registers) AskedTimeLimit() time.Duration {
	size, at := r.Arch.WordSize, r.SP()+stub.TimevalOffset(r.Arch)
	seconds, micros := Memory(r.tid).integer(at, size), Memory(r.tid).integer(at+uint64(size), size)
	if seconds > longestWait {
		return 0
	}
	return time.Duration(seconds)*time.Second + time.Duration(micros)*time.Microsecond
}

// askTimeout is the step that puts a socket's timeout in the frame.
func askTimeout(b *stub.Builder, socket uint64, option int) stub.Step {
	return newStep(b.Arch, "getsockopt", 0, socket, unix.SOL_SOCKET, uint64(option), b.Timeval(), b.Words(uint64(2*b.Arch.WordSize)))
}
