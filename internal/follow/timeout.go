package follow

import (
	"encoding/binary"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/fpstack/fpstack/internal/procfs"
	"github.com/fpstack/fpstack/internal/syscalls"
)

// readTimeout returns the time limit of a call, or zero if it has none.
func readTimeout(task *Task, call *syscalls.Call, timeout syscalls.Timeout) time.Duration {
	arg := call.Args[timeout.Arg]
	if size := call.Arch.WordSize; call.Packed() {
		arg = readInteger(task, call.Args[1]+uint64(timeout.Arg*size), size)
	}
	switch timeout.Form {
	case syscalls.Milliseconds:
		return time.Duration(max(int32(arg), 0)) * time.Millisecond
	case syscalls.Timespec:
		return readTimespec(task, arg, call.Arch.WordSize)
	case syscalls.Timespec64:
		return readTimespec(task, arg, 8)
	case syscalls.UringArgument:
		const extendedArgument, absoluteTime, timespecAt = 1 << 3, 1 << 5, 16
		if call.Args[3]&(extendedArgument|absoluteTime) != extendedArgument {
			return 0
		}
		return readTimespec(task, readInteger(task, arg+timespecAt, 8), 8)
	case syscalls.ReceiveOption:
		return socketTimeout(task, int(int32(arg)), unix.SO_RCVTIMEO)
	default:
		return socketTimeout(task, int(int32(arg)), unix.SO_SNDTIMEO)
	}
}

func readTimespec(task *Task, addr uint64, fieldSize int) time.Duration {
	const forever = 1 << 31 // seconds
	seconds := readInteger(task, addr, fieldSize)
	if addr == 0 || seconds > forever {
		return 0
	}
	return time.Duration(seconds)*time.Second + time.Duration(uint32(readInteger(task, addr+uint64(fieldSize), fieldSize)))
}

// readInteger reads what the kernel has just read as the call's argument; zero if that is gone.
func readInteger(task *Task, addr uint64, size int) uint64 {
	var word [8]byte
	_, _ = unix.PtracePeekData(task.TID, uintptr(addr), word[:size])
	return binary.LittleEndian.Uint64(word[:])
}

// socketTimeout asks a copy of the task's descriptor. Where that is not allowed
// it gives a minute, so that the wait ends at all.
func socketTimeout(task *Task, fd, option int) time.Duration {
	// Any other file has no time limit, and closing a copy of it could flush it.
	if file, err := os.Readlink(procfs.Path(task.TID) + "/fd/" + strconv.Itoa(fd)); err == nil && !strings.HasPrefix(file, "socket:") {
		return 0
	}
	process, err := unix.PidfdOpen(task.PID, 0)
	if err != nil {
		return time.Minute
	}
	defer unix.Close(process)
	socket, err := unix.PidfdGetfd(process, fd, 0)
	if err != nil {
		return time.Minute
	}
	defer unix.Close(socket)
	limit, err := unix.GetsockoptTimeval(socket, unix.SOL_SOCKET, option)
	if err != nil {
		return 0
	}
	return time.Duration(limit.Nano())
}
