package tracee

import (
	"errors"

	"github.com/fpstack/fpstack/internal/syscalls"
)

// An Effect is what a stop did to a thread's system call.
type Effect int

// The effects of a stop.
const (
	Harmless  Effect = iota
	Repaired         // it failed with EINTR and is made again, or returned short and is finished
	Disturbed        // it failed with EINTR, or may have returned short
)

// Affected reports whether the thread is leaving a call with a result that a stop could have caused.
func (r *Registers) Affected() bool { return r.Failed() || r.Call.MayBeCutShort(r.Result()) }

// Repair undoes what our stop did to the thread's system call, where that is safe.
// Once it has returned, the thread needs no tracer.
func (r *Registers) Repair(history *CallHistory, s *Stub) Effect {
	_, isTransfer := r.Call.Transfer()
	err := errCannotFinish
	switch {
	case !r.Affected():
		return Harmless
	case r.RestartsOnSocket(): // by itself, and also after a handler with SA_RESTART
		return Repaired
	case r.Failed() && r.Call.Repeatable():
		err = r.restartCall(history)
	case !r.Failed() && isTransfer:
		err = r.finishTransfer(history, s)
	}
	switch {
	case err == nil:
		return Repaired
	case errors.Is(err, errNotCut):
		return Harmless
	}
	return Disturbed
}

// AvoidRestartSyscall has an interrupted sleep start afresh if the thread has a seccomp
// filter of its own, which may punish restart_syscall with death. It is for a sleep that has just begun.
func (r *Registers) AvoidRestartSyscall() {
	const byRestartSyscall = 516 // ERESTART_RESTARTBLOCK
	if r.Call.Number != syscalls.None && r.Result() == -byRestartSyscall && !allowsOurCalls(r.tid) {
		_ = r.SetResult(-restartUnlessHandled)
	}
}

// followsNativeCall reports whether the instruction before the pc is the architecture's own for a
// system call. A 64-bit program can use that of i386, whose calls have other numbers.
func (r *Registers) followsNativeCall() bool {
	instruction := callInstruction(r.Arch)
	found, _ := Memory(r.tid).read(r.PC()-uint64(len(instruction)), len(instruction))
	return string(found) == instruction
}
