package ptrace

// A kernel without /proc/PID/syscall shows a thread's registers only at a stop, and does not count how often a
// thread has woken. To stop a waiting thread at every sample would start its timeout again each time, so that
// it never ended. So we keep the registers from one stop, and use them while the stack shows the same calls.

import (
	"bytes"
	"time"

	"github.com/fpstack/fpstack/internal/procfs"
	"github.com/fpstack/fpstack/internal/syscalls"
	"github.com/fpstack/fpstack/regs"
	"github.com/fpstack/fpstack/vmem"
)

// ErrMustStop means that a thread is blocked, but this kernel shows its registers only at a stop.
// For errors.Is it is also an [ErrRunning], which calls for the same.
var ErrMustStop error = mustStop{}

type mustStop struct{}

func (mustStop) Error() string        { return "this kernel shows a thread's registers only at a stop" }
func (mustStop) Is(target error) bool { return target == ErrRunning }

// A lastWait is the system call that a stop last found a thread in.
type lastWait struct {
	regs  regs.Set // with no architecture if there is none
	call  int
	args  [6]uint64
	start uint64 // the address of stack
	stack []byte
	cpu   time.Duration // the thread's CPU time when it was first seen blocked again, or -1
}

// blockedByState is blockedAt for such a kernel.
func (t *Thread) blockedByState() (procfs.Stat, error) {
	stat, err := t.stat()
	t.running = stat.State == 'R'
	switch {
	case err != nil:
		return stat, err
	case stat.Dead():
		return stat, ErrGone
	case t.running:
		return stat, ErrRunning
	}
	return stat, nil
}

// remember notes the capture of a stop. A sleep that an earlier stop restarted gets its own name back.
func (t *Thread) remember(c *Capture) {
	w := &t.lastWait
	if c.Syscall == syscalls.None {
		w.regs = regs.Set{}
		return
	}
	if syscalls.Name(c.Regs.Arch, c.Syscall) == "restart_syscall" && w.isAt(&c.Regs) {
		c.Syscall = w.call
	}
	// A call from the innermost function would overwrite what lies just below the stack pointer.
	start := c.Regs.SP() - uint64(c.Regs.Arch.RedZone)
	if c.Stack.Bytes(start) == nil {
		start = c.Regs.SP()
	}
	*w = lastWait{c.Regs, c.Syscall, c.SyscallArgs, start, append(w.stack[:0], c.Stack.Bytes(start)...), -1}
}

func (w *lastWait) isAt(set *regs.Set) bool {
	return w.regs.Arch != nil && w.regs.PC() == set.PC() && w.regs.SP() == set.SP()
}

// recall is Peek for such a kernel.
func (t *Thread) recall(c *Capture) error {
	stat, err := t.blockedByState()
	if err != nil {
		return err
	}
	w := &t.lastWait
	if w.cpu < 0 {
		w.cpu = stat.User + stat.System
	}
	if w.regs.Arch == nil || w.cpu != stat.User+stat.System {
		return ErrMustStop
	}
	c.Prepare()
	c.Regs, c.Syscall, c.SyscallArgs = w.regs, w.call, w.args
	if err := t.process.copyStack(c); err != nil {
		return err
	}
	if !t.process.sameCalls(w.stack, c.Stack.Bytes(w.start)) {
		return ErrMustStop
	}
	return nil
}

// sameCalls reports whether two copies of a stack have the same return addresses. To wait anywhere else,
// a thread must have made other calls. The rest may differ, since other threads may write to it.
func (p *Process) sameCalls(before, now []byte) bool {
	size := p.arch.WordSize
	inCode := func(word []byte) bool {
		m := p.mappings.Find(p.arch.Word(word))
		return m != nil && m.Perm&vmem.Exec != 0
	}
	for at := 0; at+size <= min(len(before), len(now)); at += size {
		was, is := before[at:at+size], now[at:at+size]
		if !bytes.Equal(was, is) && (inCode(was) || inCode(is)) {
			return false
		}
	}
	return len(now) > 0 && len(before) > 0 && p.mappings != nil
}
