package record

import (
	"math/bits"
	"time"

	"golang.org/x/sys/unix"

	"github.com/fpstack/fpstack/internal/follow"
	"github.com/fpstack/fpstack/internal/snapshot"
	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/internal/target"
	"github.com/fpstack/fpstack/internal/tracee"
	"github.com/fpstack/fpstack/ptrace"
)

// checkForCrash is for a thread that is about to get a signal whose default action is a crash.
func (a *attachment) checkForCrash(t *follow.Task, signal unix.Signal) {
	switch follow.DispositionOf(t.TID, signal) {
	case follow.Crashes:
		a.crashed[t.PID] = true
		a.reportCrash(t.PID, a.dumpCrash(t))
	case follow.Unknown:
		a.suspectCrash(t, signal)
	}
}

// A suspicion is a signal that a process has got, where the kernel does not say whether it is handled.
type suspicion struct {
	dump   *stack.Dump // at the last such signal, to be reported if the process dies of it
	dumps  int
	notYet time.Time // before this, another dump would cost the program too much
}

// suspectCrash dumps a process in case it dies. A JVM, for one, takes faults all the time, so the dumps are rationed.
func (a *attachment) suspectCrash(t *follow.Task, signal unix.Signal) {
	const always, restPerDump = 4, 20
	if a.suspected[t.PID] == nil {
		a.suspected[t.PID] = map[unix.Signal]suspicion{}
	}
	s, start := a.suspected[t.PID][signal], time.Now()
	s.dump = nil
	if s.dumps < always || start.After(s.notYet) {
		s = suspicion{dump: a.dumpCrash(t), dumps: s.dumps + 1}
		s.notYet = time.Now().Add(restPerDump * time.Since(start))
	}
	a.suspected[t.PID][signal] = s
}

// settleSuspicion is for a process that has ended with this status.
func (a *attachment) settleSuspicion(pid, status int) {
	signal := unix.Signal(status - 128)
	s, suspected := a.suspected[pid][signal]
	delete(a.suspected, pid)
	if suspected && s.dump == nil {
		a.recorder.warn("no crash report: the program had just handled " + unix.SignalName(signal) + " many times, and this kernel does not say when one will be fatal")
	}
	a.reportCrash(pid, s.dump)
}

// dumpCrash dumps a process whose thread is about to get a fatal signal.
func (a *attachment) dumpCrash(t *follow.Task) *stack.Dump {
	var info tracee.Siginfo
	_ = info.Read(t.TID)
	plan := target.Plan{
		Stop:   func(t *ptrace.Thread, c *ptrace.Capture) error { return a.capture(t, c, false) },
		Frozen: map[int]ptrace.Status{},
		Signal: &snapshot.Signal{TID: t.TID, Info: info[:], WordSize: bits.UintSize / 8},
	}
	// The others must not run on: they could move what we read, or exit first and hide the crash.
	for tid, before := range a.tracer.Freeze(t) {
		plan.Frozen[tid] = ptrace.Status{Name: before.Name, State: before.State}
	}
	return a.recorder.dumpApart([]int{t.PID}, plan)
}

func (a *attachment) reportCrash(pid int, dump *stack.Dump) {
	switch {
	case dump == nil:
	case pid == a.command.child.PID:
		a.command.crash = dump
	case a.recorder.options.Dumped != nil:
		a.recorder.options.Dumped(dump)
	}
}
