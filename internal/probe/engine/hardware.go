package engine

import (
	"errors"
	"time"

	"golang.org/x/sys/unix"

	"github.com/fpstack/fpstack/internal/launch"
	"github.com/fpstack/fpstack/internal/tracee"
)

// hardwareWorks tries a hardware breakpoint on a child of ours. Some virtual
// machines accept the debug registers, and then never trap.
func hardwareWorks() (works bool) {
	child, err := launch.Start([]string{"/proc/self/exe"})
	if err != nil {
		return false
	}
	tracee.OnOwnThread(func(thread *tracee.Thread) {
		// The child is ours and must run nothing, so it dies with this thread.
		if tracee.Seize(child.PID, unix.PTRACE_O_TRACEEXEC|unix.PTRACE_O_TRACESYSGOOD|unix.PTRACE_O_EXITKILL) == nil {
			child.Release()
			works = trapsAtEntry(thread, child.PID)
		}
		_ = unix.Kill(child.PID, unix.SIGKILL)
	})
	_ = child.ExecError()
	child.Abandon()
	return works
}

func trapsAtEntry(thread *tracee.Thread, pid int) bool {
	deadline := time.Now().Add(10 * time.Second)
	var r tracee.Registers
	if event, _ := thread.Wait(pid, deadline); event.Kind != tracee.Execed || r.Read(pid) != nil {
		return false
	}
	var all tracee.Breakpoints
	for i := range all {
		all[i] = r.PC() + uint64(4*i)
	}
	if all.Set(pid, &tracee.Breakpoints{}) != nil {
		return false
	}
	// First comes the end of the exec, and then the trap or else the program's first call.
	var event tracee.Event
	for range 2 {
		_ = tracee.ContinueToSyscall(pid, 0)
		event, _ = thread.Wait(pid, deadline)
	}
	return event.Kind == tracee.Signalled && event.Signal == unix.SIGTRAP
}

// syncHardware gives a stopped task the debug registers of its space. If it cannot
// have them, as when a profiler has taken some, the space goes over to software.
func (e *engine) syncHardware(t *task) {
	s := t.space()
	if t.registers == s.registers {
		return
	}
	err := s.registers.Set(t.TID, &t.registers)
	t.registers = s.registers
	if err == nil || errors.Is(err, unix.ESRCH) {
		return
	}
	for _, addr := range s.registers {
		if site := s.sites[addr]; site != nil {
			_, err := s.planFor(site)
			if err == nil {
				err = e.writeTrap(s, site)
			}
			site.hardware = err != nil
			if err != nil {
				e.warn("a breakpoint is lost, since thread %d has no debug register for it: %v", t.TID, err)
			} else {
				e.Software += len(site.probes)
			}
			e.Hardware = max(e.Hardware-len(site.probes), 0)
		}
	}
	s.registers = tracee.Breakpoints{}
	e.syncHardware(t)
}
