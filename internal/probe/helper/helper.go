// Package helper moves the work of "fpstack trace" to a second process, which
// outlives the first for long enough to take its breakpoints out.
//
// The front end is what the user started. It runs its own binary again with the same
// arguments, and then only hands on signals and the exit status. The helper launches
// the command, which so stays in the user's process group and is the helper's
// descendant, as Yama demands. Then the helper leaves for a session of its own, where
// neither the terminal nor a signal to the group reaches it.
package helper

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/fpstack/fpstack/internal/jobs"
	"github.com/fpstack/fpstack/internal/launch"
	"github.com/fpstack/fpstack/internal/procfs"
)

// variable holds the front end's PID, in the helper's environment only.
const variable = "FPSTACK_FRONT_END"

// Name is the helper's command name. It lacks ours, so that killing by name spares it.
const Name = "trace-helper"

// A Front is the front end, as its helper sees it.
type Front struct{ pid int }

// Started returns the front end if this process is a helper, and otherwise nil.
func Started() *Front {
	pid, err := strconv.Atoi(os.Getenv(variable))
	if err != nil {
		return nil
	}
	_ = os.Unsetenv(variable)
	_ = os.WriteFile("/proc/self/comm", []byte(Name), 0)
	return &Front{pid}
}

// Gone reports whether the front end has died.
func (f *Front) Gone() bool { return unix.Getppid() != f.pid }

// Leave takes the helper out of reach of the front end's terminal and process group.
func (f *Front) Leave() error {
	if _, err := unix.Setsid(); err != nil {
		return fmt.Errorf("the tracing process cannot have a session of its own: %w", err)
	}
	// Go would die of these on the spot. When they are sent, and are no fault, they ask us to end.
	fatal := make(chan os.Signal, 1)
	signal.Notify(fatal, unix.SIGABRT, unix.SIGSEGV, unix.SIGBUS, unix.SIGILL, unix.SIGFPE, unix.SIGTRAP, unix.SIGSYS, unix.SIGSTKFLT)
	go func() {
		for range fatal {
			_ = unix.Kill(os.Getpid(), unix.SIGTERM)
		}
	}()
	return nil
}

// Follows reports whether the front end has yet to stop with a command that this signal stops.
func (f *Front) Follows(s unix.Signal) bool {
	stat, _ := procfs.ReadStat(f.pid)
	return stat.State != 'T' && (stat.Foreground || jobs.MayHaveMissed(stat, s))
}

// Suspend stops the front end, which is all of the job that its shell can see.
func (f *Front) Suspend() {
	if !f.Gone() {
		_ = unix.Kill(f.pid, unix.SIGTSTP)
	}
}

// Run is the front end. It returns the helper's exit status. launching says that there is a command.
func Run(launching bool) (int, error) {
	if err := os.Setenv(variable, strconv.Itoa(os.Getpid())); err != nil {
		return 0, err
	}
	child, err := launch.Start(append([]string{"/proc/self/exe"}, os.Args[1:]...))
	if err != nil {
		return 0, errors.New("cannot start the tracing process: " + err.Error())
	}
	signals := make(chan os.Signal, 8)
	for _, s := range []unix.Signal{unix.SIGINT, unix.SIGQUIT, unix.SIGTERM, unix.SIGHUP} {
		if !signal.Ignored(s) {
			signal.Notify(signals, s)
			if s == unix.SIGINT && launching {
				jobs.WatchInterrupts()
			}
		}
	}
	child.Release()
	if err := child.ExecError(); err != nil {
		return 0, errors.New("cannot start the tracing process: " + err.Error())
	}
	ended := make(chan unix.WaitStatus)
	go func() {
		var status unix.WaitStatus
		for _, err := unix.Wait4(child.PID, &status, 0, nil); errors.Is(err, unix.EINTR); {
			_, err = unix.Wait4(child.PID, &status, 0, nil)
		}
		ended <- status
	}()
	for {
		select {
		case s := <-signals:
			// A key on the terminal is for the command, and we end when it does.
			if key := s == unix.SIGINT || s == unix.SIGQUIT; !key || !launching || !jobs.InForeground() {
				_ = unix.Kill(child.PID, s.(unix.Signal))
			}
		case status := <-ended:
			if status.Signal() == unix.SIGKILL {
				return 0, errors.New("the tracing process was killed; a target goes on with its probes idle until the next trace or heap removes them; if --breakpoints allowed any, it dies of SIGTRAP there")
			} else if status.Signaled() {
				return 128 + int(status.Signal()), nil
			}
			return status.ExitStatus(), nil
		}
	}
}
