package launch

import (
	"fmt"
	"os"
	"sync"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/fpstack/fpstack/internal/tracee"
)

// inherited is read at the first launch, which must come before we change a signal ourselves.
var inherited = sync.OnceValue(inheritedSignals)

// A plan is all that the child needs, made beforehand: after the fork it has no Go runtime.
type plan struct {
	argv, shellArgv, env      []*byte
	path                      *byte
	gate, gateWriter, failure uintptr
	openFiles                 unix.Rlimit
	actions                   [65]tracee.Sigaction
	allSignals, ourMask, mask uint64
	message                   byte
}

func newPlan(path string, argv []string) (*plan, error) {
	p := &plan{allSignals: ^uint64(0), mask: inherited().blocked, openFiles: inheritedFileLimit()}
	var err error
	// As in execvp, a file with no #! line is a shell script.
	p.shellArgv, err = syscall.SlicePtrFromStrings(append([]string{"/bin/sh", path}, argv[1:]...))
	if err == nil {
		p.argv, err = syscall.SlicePtrFromStrings(argv)
		if err == nil {
			p.env, err = syscall.SlicePtrFromStrings(os.Environ())
		}
	}
	if err != nil {
		return nil, fmt.Errorf("cannot start %s: %w", path, err)
	}
	p.path = p.shellArgv[1]
	for signal, ignored := range inherited().ignored {
		if ignored {
			p.actions[signal].Handler = tracee.Ignore
		}
	}
	return p, nil
}

// inheritedFileLimit returns the limit that Go's runtime raised at start-up.
// Exec puts it back before it runs anything, and leaves it so when it fails.
func inheritedFileLimit() (limit unix.Rlimit) {
	var raised unix.Rlimit
	_ = unix.Getrlimit(unix.RLIMIT_NOFILE, &raised)
	_ = syscall.Exec("", nil, nil)
	_ = unix.Getrlimit(unix.RLIMIT_NOFILE, &limit)
	_ = unix.Setrlimit(unix.RLIMIT_NOFILE, &raised)
	return limit
}

// fork returns only in the parent. The child must not grow its stack, allocate,
// or run one of Go's signal handlers.
//
//go:nosplit
//go:norace
//go:nocheckptr
func (p *plan) fork() (pid uintptr, errno syscall.Errno) {
	_ = call(unix.SYS_RT_SIGPROCMASK, unix.SIG_SETMASK, uintptr(unsafe.Pointer(&p.allSignals)), uintptr(unsafe.Pointer(&p.ourMask)), 8)
	pid, _, errno = syscall.RawSyscall6(unix.SYS_CLONE, uintptr(unix.SIGCHLD), 0, 0, 0, 0, 0)
	if pid != 0 || errno != 0 {
		_ = call(unix.SYS_RT_SIGPROCMASK, unix.SIG_SETMASK, uintptr(unsafe.Pointer(&p.ourMask)), 0, 8)
		return pid, errno
	}

	for signal := range p.actions {
		_ = tracee.SwapSigaction(uintptr(signal), &p.actions[signal], nil)
	}
	_ = call(unix.SYS_PRLIMIT64, 0, unix.RLIMIT_NOFILE, uintptr(unsafe.Pointer(&p.openFiles)), 0)
	_ = call(unix.SYS_CLOSE, p.gateWriter, 0, 0, 0)
	_ = call(unix.SYS_READ, p.gate, uintptr(unsafe.Pointer(&p.message)), 1, 0)
	if p.message != 0 {
		_ = call(unix.SYS_RT_SIGPROCMASK, unix.SIG_SETMASK, uintptr(unsafe.Pointer(&p.mask)), 0, 8)
		env := uintptr(unsafe.Pointer(unsafe.SliceData(p.env)))
		errno = call(unix.SYS_EXECVE, uintptr(unsafe.Pointer(p.path)), uintptr(unsafe.Pointer(unsafe.SliceData(p.argv))), env, 0)
		if shell := unsafe.SliceData(p.shellArgv); errno == unix.ENOEXEC {
			_ = call(unix.SYS_EXECVE, uintptr(unsafe.Pointer(*shell)), uintptr(unsafe.Pointer(shell)), env, 0)
		}
		p.message = byte(errno)
		_ = call(unix.SYS_WRITE, p.failure, uintptr(unsafe.Pointer(&p.message)), 1, 0)
	}
	for {
		_ = call(unix.SYS_EXIT_GROUP, 125, 0, 0, 0)
	}
}

//go:nosplit
//go:norace
func call(number, a, b, c, d uintptr) syscall.Errno {
	_, _, errno := syscall.RawSyscall6(number, a, b, c, d, 0, 0)
	return errno
}
