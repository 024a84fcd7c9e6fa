// Package kernel says what the running kernel can do. Each thing is tried once, on ourselves, when it is first asked.
//
// No other code goes by a kernel's name or version. A sandbox such as gVisor gives a version that says
// nothing of what it has, and distributions leave features out or port them back.
package kernel

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"sync"

	"golang.org/x/sys/unix"
)

// HasSyscallFile reports whether /proc gives a blocked thread's system call and registers.
// Without that, a thread can be read only at a stop.
var HasSyscallFile = sync.OnceValue(func() bool { return !lacks("syscall") })

// HasPagemap reports whether /proc says which pages are resident.
var HasPagemap = sync.OnceValue(func() bool { return !lacks("pagemap") })

// HasWaitChannel reports whether /proc says where in the kernel a thread sleeps.
var HasWaitChannel = sync.OnceValue(func() bool { return !lacks("wchan") })

// HasSchedstat reports whether /proc gives a thread's exact time on a CPU, and its time waiting for one.
var HasSchedstat = sync.OnceValue(func() bool {
	text, known := ownFile("schedstat")
	return !known || len(text) > 0 && !bytes.HasSuffix(text, []byte(" 0\n")) // it has been given a CPU
})

// HasSignalMasks reports whether /proc says which signals are handled, ignored and pending.
var HasSignalMasks = sync.OnceValue(func() bool {
	text, known := ownFile("status")
	return !known || bytes.Contains(text, []byte("\nSigCgt:"))
})

// WakesAfterEveryStop reports whether a thread notices a signal that came while it was stopped at a system call.
// To try that would take a child process. The one kernel that does not is also the one without the syscall file.
func WakesAfterEveryStop() bool { return HasSyscallFile() }

// WipesOnFork reports whether a page can be marked to be empty in a forked child.
var WipesOnFork = sync.OnceValue(func() bool {
	page, err := unix.Mmap(-1, 0, os.Getpagesize(), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err != nil {
		return true
	}
	defer func() { _ = unix.Munmap(page) }()
	return !errors.Is(unix.Madvise(page, unix.MADV_WIPEONFORK), unix.EINVAL)
})

// CanWriteMemory reports whether a process's memory can be written through /proc while it runs.
var CanWriteMemory = sync.OnceValue(func() bool {
	fd, err := unix.Open("/proc/self/mem", unix.O_WRONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		var file unix.Stat_t // it is not ours to open if we are not dumpable
		return unix.Stat("/proc/self/mem", &file) != nil || file.Mode&unix.S_IWUSR != 0
	}
	defer unix.Close(fd)
	_, err = unix.Pwrite(fd, []byte{0}, 0)
	return errors.Is(err, unix.EIO) // nothing is mapped there
})

// CanSetBreakpoints reports whether code can be changed, and a trap that is still on its way can be seen before a thread is let go.
func CanSetBreakpoints() bool { return CanWriteMemory() && HasSignalMasks() }

// lacks is false where /proc is missing or foreign, which has its own error.
func lacks(file string) bool {
	return errors.Is(unix.Access("/proc/self/"+file, unix.F_OK), unix.ENOENT) && unix.Access("/proc/self", unix.F_OK) == nil
}

// ownFile returns the start of a file in /proc/self, which is empty if the kernel lacks it.
func ownFile(name string) (text []byte, known bool) {
	fd, err := unix.Open("/proc/self/"+name, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, lacks(name)
	}
	defer unix.Close(fd)
	text = make([]byte, os.Getpagesize())
	n, err := unix.Read(fd, text)
	return text[:max(n, 0)], err == nil && n < len(text)
}

// The oldest Linux that fpstack supports.
const oldestMajor, oldestMinor = 4, 18

// ErrTooOld means that the kernel is not supported.
var ErrTooOld = fmt.Errorf("fpstack needs Linux %d.%d or later", oldestMajor, oldestMinor)

// Release returns the version that the kernel gives.
func Release() string {
	var name unix.Utsname
	_ = unix.Uname(&name) // it fails only for a bad pointer
	return unix.ByteSliceToString(name.Release[:])
}

// Check returns an error that wraps [ErrTooOld] if live processes cannot be read on this kernel.
var Check = sync.OnceValue(func() error {
	var major, minor int
	_, _ = fmt.Sscanf(Release(), "%d.%d", &major, &minor)
	if major > oldestMajor || major == oldestMajor && minor >= oldestMinor {
		return nil
	}
	// Linux has had the syscall file since 2.6.27, so this is a sandbox, whose version is made up.
	if !HasSyscallFile() && waitsForThreads() {
		return nil
	}
	return fmt.Errorf("%w, and this is %s", ErrTooOld, Release())
})

// waitsForThreads reports whether waitid takes __WALL, which it does from Linux 4.7.
func waitsForThreads() bool {
	err := unix.Waitid(unix.P_PID, os.Getpid(), new(unix.Siginfo), unix.WEXITED|unix.WNOHANG|unix.WALL, nil)
	return errors.Is(err, unix.ECHILD)
}
