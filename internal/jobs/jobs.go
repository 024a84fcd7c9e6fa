// Package jobs decides what the signals that we get mean. While we stand between
// a shell and a launched command, the pair must behave as the command alone would.
//
// No signal is ever forwarded. Those from a terminal or to a process group reach
// the command by themselves, and any other was not meant for it.
package jobs

import (
	"os"
	"os/signal"
	"runtime"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/fpstack/fpstack/internal/procfs"
	"github.com/fpstack/fpstack/internal/tracee"
)

var (
	ending   = [...]unix.Signal{unix.SIGINT, unix.SIGQUIT, unix.SIGTERM, unix.SIGHUP}
	stopping = [...]unix.Signal{unix.SIGTSTP, unix.SIGTTIN, unix.SIGTTOU}
)

// Stops reports whether a signal's default action is to stop the process.
func Stops(s unix.Signal) bool { return s >= unix.SIGSTOP && s <= unix.SIGTTOU }

// A Job holds our signals until a moment at which no thread of the target is held.
type Job struct {
	// Stopped reports whether the launched command is stopped. It is nil if there is none.
	Stopped func() bool

	signals   chan os.Signal
	end, stop arrival
	ended     unix.Signal
	seen      [32]time.Time // when the command last got each signal
	caught    []unix.Signal
}

type arrival struct {
	signal unix.Signal
	at     time.Time
}

// Catch starts catching signals, but for those that we were started ignoring.
func Catch(stopped func() bool) *Job {
	j := &Job{Stopped: stopped, signals: make(chan os.Signal, 16)}
	for _, s := range append(ending[:], stopping[:]...) {
		var action tracee.Sigaction
		_ = tracee.SwapSigaction(uintptr(s), nil, &action)
		if action.Handler != tracee.Ignore {
			signal.Notify(j.signals, s)
			j.caught = append(j.caught, s)
			if s == unix.SIGINT {
				WatchInterrupts()
			}
		}
	}
	// A reader that has gone must not end us before we have the command's status.
	signal.Notify(make(chan os.Signal, 1), unix.SIGPIPE)
	return j
}

// Release gives the signals their usual effect again. Those that end us get it a moment later:
// our copy of the one that ended the command may still be on its way, and must not cost the report.
func (j *Job) Release() {
	time.AfterFunc(time.Second, func() {
		signal.Stop(j.signals)
		signal.Stop(interrupts)
	})
	for _, s := range j.caught {
		if Stops(s) { // Go would go on catching these
			_ = tracee.SwapSigaction(uintptr(s), &tracee.Sigaction{}, nil)
		}
	}
}

// Detached says that we trace no more, so that SIGTTOU may stop us at once. It must, for a
// report from the background: the terminal raises it again at each try of the write.
func (j *Job) Detached() {
	if slices.Contains(j.caught, unix.SIGTTOU) {
		_ = tracee.SwapSigaction(uintptr(unix.SIGTTOU), &tracee.Sigaction{}, nil)
	}
}

// Saw notes that a process of the command got a signal.
func (j *Job) Saw(s unix.Signal) {
	if int(s) < len(j.seen) {
		j.seen[s] = time.Now()
	}
}

// StoppedItself notes that the command sent itself a stop signal. Its shell can see only ours.
func (j *Job) StoppedItself(s unix.Signal) {
	if us, _ := procfs.ReadStat(os.Getpid()); InForeground() || MayHaveMissed(us, s) {
		j.stop = arrival{s, time.Now()}
	}
}

// MayHaveMissed reports whether a signal that stopped the command was meant for us too. The terminal
// sends it to both, but if bg continues the command first, our own SIGCONT can discard our copy.
func MayHaveMissed(us procfs.Stat, s unix.Signal) bool {
	return us.HasTerminal && (s == unix.SIGTTIN || s == unix.SIGTTOU)
}

func (j *Job) receive() {
	for len(j.signals) > 0 {
		if s := (<-j.signals).(unix.Signal); Stops(s) {
			j.stop = arrival{s, time.Now()}
		} else if j.end.signal == 0 {
			j.end = arrival{s, time.Now()}
		}
	}
}

// Ending returns the signal that tells us to end, or 0. One that the command got
// too is the command's to act on, and we end when it does.
func (j *Job) Ending() unix.Signal {
	const together = 200 * time.Millisecond
	j.receive()
	switch s := j.end.signal; {
	case s == 0 || j.ended != 0:
	case j.Stopped == nil:
		j.ended = s
	case j.end.at.Sub(j.seen[s]) < together, (s == unix.SIGINT || s == unix.SIGQUIT) && InForeground():
		j.end = arrival{}
	case time.Since(j.end.at) > together:
		j.ended = s
	}
	return j.ended
}

// Suspend stops us if job control has asked for that, and reports whether it did.
// We stop only after the command has: it may ignore the signal, and needs us to pass it on.
func (j *Job) Suspend() bool {
	const patience = 2 * time.Second
	j.receive()
	s := j.stop.signal
	if s == 0 {
		return false
	}
	if j.Stopped != nil && !j.Stopped() {
		if time.Since(j.stop.at) > patience {
			j.stop = arrival{}
		}
		return false
	}
	j.stop = arrival{}
	var handler tracee.Sigaction
	swapped := tracee.SwapSigaction(uintptr(s), &tracee.Sigaction{}, &handler) == 0
	_ = unix.Kill(os.Getpid(), s)
	// Another of our threads may take the signal, so give it time to.
	tracee.Sleep(10 * time.Millisecond)
	if swapped {
		_ = tracee.SwapSigaction(uintptr(s), &handler, nil)
	}
	return true
}

// interrupts holds a SIGINT once we have caught one.
var interrupts = make(chan os.Signal, 1)

// WatchInterrupts catches SIGINT for [Exit], which may run before the signal has reached anyone else.
func WatchInterrupts() { signal.Notify(interrupts, unix.SIGINT) }

// Exit ends us with a status. If that is the status of a command that Ctrl-C has ended, we die
// of the signal too: a shell gives the same status, but only so does it leave a loop or a script.
func Exit(status int) {
	if status == 128+int(unix.SIGINT) && InForeground() && interrupted() {
		if session, _ := unix.Getsid(0); session != os.Getpid() { // else no shell shares the terminal
			runtime.LockOSThread()
			_ = tracee.SwapSigaction(uintptr(unix.SIGINT), &tracee.Sigaction{}, nil)
			_ = unix.Tgkill(os.Getpid(), unix.Gettid(), unix.SIGINT)
		}
	}
	os.Exit(status)
}

func interrupted() bool {
	select {
	case <-interrupts:
		return true
	case <-time.After(200 * time.Millisecond): // it may still be on its way
		return false
	}
}

// InForeground reports whether keys such as Ctrl-C signal our process group.
func InForeground() bool {
	tty, err := unix.Open("/dev/tty", unix.O_RDONLY|unix.O_NOCTTY|unix.O_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer unix.Close(tty)
	group, err := unix.IoctlGetUint32(tty, unix.TIOCGPGRP)
	return err == nil && int(group) == unix.Getpgrp()
}

// Unsuspendable runs work with Ctrl-Z ignored, since a thread that it holds would stay held while we slept.
func Unsuspendable(work func()) {
	var before tracee.Sigaction
	_ = tracee.SwapSigaction(uintptr(unix.SIGTSTP), &tracee.Sigaction{Handler: tracee.Ignore}, &before)
	defer func() { _ = tracee.SwapSigaction(uintptr(unix.SIGTSTP), &before, nil) }()
	work()
}
