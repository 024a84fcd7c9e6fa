// Package launch starts a command just as our own parent would have, except
// that it waits before its exec, so that it can be traced from its first instruction.
//
// os/exec cannot do that: it offers only PTRACE_TRACEME, and it resets signals
// that were ignored when we started.
package launch

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/fpstack/fpstack/internal/kernel"
)

// An Error says that a command could not be executed. Status is the exit status that env would give.
type Error struct {
	Status  int
	message string
}

func (e *Error) Error() string { return e.message }

// A Child is a launched command.
type Child struct {
	PID  int
	Path string

	gate, failure *os.File
	done          chan struct{}
}

// Start forks. The command runs once Release is called.
func Start(argv []string) (*Child, error) {
	if err := kernel.Check(); err != nil { // or it would run, and nothing be seen of it
		return nil, err
	}
	path, err := lookPath(argv[0])
	if err != nil {
		return nil, err
	}
	plan, err := newPlan(path, argv)
	if err != nil {
		return nil, err
	}
	var gate, failure [2]int
	if err := errors.Join(unix.Pipe2(gate[:], unix.O_CLOEXEC), unix.Pipe2(failure[:], unix.O_CLOEXEC)); err != nil {
		return nil, fmt.Errorf("cannot start %s: %w", argv[0], err)
	}
	defer unix.Close(gate[0])
	defer unix.Close(failure[1])
	plan.gate, plan.gateWriter, plan.failure = uintptr(gate[0]), uintptr(gate[1]), uintptr(failure[1])
	c := &Child{Path: path, gate: os.NewFile(uintptr(gate[1]), "gate"), failure: os.NewFile(uintptr(failure[0]), "failure"), done: make(chan struct{})}

	forked := make(chan syscall.Errno)
	go func() {
		// The forking thread must outlive the child, which may ask for a signal at its parent's death.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		pid, errno := plan.fork()
		c.PID = int(pid)
		forked <- errno
		if errno == 0 {
			<-c.done
		}
	}()
	if errno := <-forked; errno != 0 {
		return nil, fmt.Errorf("cannot start %s: fork: %w", argv[0], errno)
	}
	return c, nil
}

// Release lets the command run.
func (c *Child) Release() {
	_, _ = c.gate.Write([]byte{1})
	_ = c.gate.Close()
}

// Abandon ends a child that has not been released; the command never runs.
func (c *Child) Abandon() {
	_ = c.gate.Close()
	c.Wait()
}

// ExecError waits until the exec has happened, and says why if it failed.
func (c *Child) ExecError() error {
	defer c.failure.Close()
	var errno [1]byte
	if n, _ := c.failure.Read(errno[:]); n == 0 {
		return nil
	}
	if err := syscall.Errno(errno[0]); err != unix.ENOENT {
		return &Error{126, fmt.Sprintf("cannot run %s: %v", c.Path, err)}
	}
	return &Error{127, fmt.Sprintf("cannot run %s: its interpreter or dynamic loader does not exist", c.Path)}
}

// Poll reports the command's exit status, as a shell gives it, if it has ended.
func (c *Child) Poll() (status int, ended bool) { return c.wait(unix.WNOHANG) }

// NewStop returns the signal that has stopped the command since the last call, or 0.
func (c *Child) NewStop() unix.Signal {
	var info struct {
		_, _, _, _, _, _ int32
		status           int32
		_                [100]byte
	}
	_ = unix.Waitid(unix.P_PID, c.PID, (*unix.Siginfo)(unsafe.Pointer(&info)), unix.WSTOPPED|unix.WNOHANG, nil)
	return unix.Signal(info.status)
}

// Wait waits for the command to end, and returns its exit status as a shell gives it.
func (c *Child) Wait() int {
	for {
		if status, ended := c.wait(0); ended {
			return status
		}
	}
}

func (c *Child) wait(options int) (int, bool) {
	var status unix.WaitStatus
	pid, err := unix.Wait4(c.PID, &status, options, nil)
	if pid == 0 || err == unix.EINTR {
		return 0, false
	}
	close(c.done)
	if status.Signaled() {
		return 128 + int(status.Signal()), true
	}
	return status.ExitStatus(), true
}

// lookPath finds a command as execvp does.
func lookPath(name string) (string, error) {
	candidates := []string{name}
	if !strings.Contains(name, "/") {
		search, set := os.LookupEnv("PATH")
		if !set {
			search = "/bin:/usr/bin"
		}
		candidates = nil
		for dir := range strings.SplitSeq(search, ":") {
			candidates = append(candidates, filepath.Join(dir, name))
		}
	}
	var refused error
	for _, path := range candidates {
		switch info, err := os.Stat(path); {
		case err != nil && path == name && errors.Is(err, unix.EACCES):
			refused = &Error{126, fmt.Sprintf("cannot run %s: permission denied on its directory", path)}
		case err != nil || name == "":
		case info.IsDir():
			refused = &Error{126, fmt.Sprintf("cannot run %s: it is a directory", path)}
		case unix.Access(path, unix.X_OK) != nil:
			refused = &Error{126, fmt.Sprintf("cannot run %s: it is not executable; try chmod +x", path)}
		default:
			return path, nil
		}
	}
	if refused != nil {
		return "", refused
	}
	if strings.Contains(name, "/") {
		return "", &Error{127, name + ": no such file"}
	}
	if info, err := os.Stat(name); err == nil && info.Mode().IsRegular() {
		return "", &Error{127, fmt.Sprintf("%s: command not found in PATH; for the one here, write ./%[1]s", name)}
	}
	if strings.Contains(name, "=") {
		return "", &Error{127, fmt.Sprintf("%s: command not found in PATH; to set a variable, write env %[1]s", name)}
	}
	return "", &Error{127, name + ": command not found in PATH"}
}
