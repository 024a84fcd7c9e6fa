package diagnose

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/fpstack/fpstack/internal/snapshot"
	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/internal/syscalls"
	"github.com/fpstack/fpstack/regs"
	"github.com/fpstack/fpstack/symbols"
	"github.com/fpstack/fpstack/vmem"
)

// nullReach is how far from zero an address counts as a field of a null pointer. Nothing is mapped there by default.
const nullReach = 64 << 10

func (t *target) crash(s *signal) *stack.Crash {
	c := &stack.Crash{TID: s.TID, Signal: s.name(), Number: int(s.Number), Code: s.codeName()}
	thread := cmp.Or(t.Thread(s.TID), &snapshot.Thread{TID: s.TID})
	if s.Number == unix.SIGABRT {
		t.explainAbort(c, thread)
	}
	set := registers(thread)
	switch {
	case s.fault():
		t.explainFault(c, s, faulted{thread, set})
	case s.sent() && s.sender == t.threadIDs().localID:
		if first, set := t.handledFault(s); first != nil {
			c.Handled = first.name()
			t.explainFault(c, first, faulted{thread, set})
		} else if c.Cause == "" {
			c.Detail = "raised by the process itself"
		}
	case s.sent() && s.sender != 0:
		c.Detail = fmt.Sprint("sent by process ", s.sender)
	case s.known && s.code == byKernel && s.Number == unix.SIGSEGV:
		// The kernel also sends this when there is no room on the stack to run a handler.
		if set != nil && t.overflow(faulted{thread, set}, set.SP()-signalFrameSize) != nil {
			c.Cause, c.Detail = "stack overflow", "no room was left on the stack for a signal handler"
		} else {
			c.Detail = "the kernel gives no address: a pointer outside the address space, a misaligned vector or a privileged instruction"
		}
	}
	return c
}

// A faulted is a thread with its registers at a fault, which are nil if it could not be read.
type faulted struct {
	*snapshot.Thread
	set *regs.Set
}

func (t *target) explainFault(c *stack.Crash, s *signal, thread faulted) {
	switch s.Number {
	case unix.SIGSEGV:
		c.Cause, c.Detail = t.segmentationFault(s, thread)
	case unix.SIGBUS:
		c.Cause, c.Detail = t.busError(s)
	case unix.SIGILL:
		c.Cause = "illegal instruction"
	case unix.SIGFPE:
		c.Cause = "arithmetic error"
		if s.code == fpeIntegerZero {
			c.Cause, c.Detail = "integer division error", "a division by zero, or of the most negative number by -1"
		}
	case unix.SIGTRAP:
		c.Cause = "trap instruction"
	case unix.SIGSYS:
		c.Cause, c.Detail = "forbidden system call", "the call was "+syscalls.Name(t.arch, s.call)
	}
	if s.Number == unix.SIGSEGV || s.Number == unix.SIGBUS { // for the others it is only the pc
		c.Address = (*stack.Hex)(&s.addr)
	}
}

func (t *target) busError(s *signal) (cause, detail string) {
	inspector, m := NewInspector(t.Space), t.Space.Map().Find(s.addr)
	// x86 gives no address with a misaligned access. gVisor gives that code for a missing page.
	missing := s.code == busNoSuchPage || s.code == busMisaligned && t.arch == regs.AMD64 && s.addr != 0
	switch {
	case s.code == busMisaligned && !missing:
		return "misaligned access", inspector.where(s.addr)
	case !missing || m == nil || m.Path == "" || m.Path[0] == '[':
		return "", inspector.where(s.addr)
	case inspector.pastEndOfFile(m, s.addr):
		return "missing page of a mapped file", "past the end of " + m.Path
	}
	return "missing page of a mapped file", "in " + m.Path + ", which was cut short, or whose device is full or has failed"
}

func (t *target) segmentationFault(s *signal, thread faulted) (cause, detail string) {
	jumped := thread.set != nil && thread.set.PC() == s.addr
	if s.addr < nullReach && t.Space.Map().Find(s.addr) == nil {
		detail = "null"
		if s.addr != 0 {
			detail = fmt.Sprintf("null plus %d", s.addr)
		}
		if jumped {
			return "call through a null pointer", detail
		}
		return "null pointer dereference", detail
	}
	if full := t.overflow(thread, s.addr); full != nil && !jumped {
		place := "the stack guard, just"
		if s.addr+probeReach < full.Start {
			place = stack.Size(full.Start - s.addr).String()
		}
		return "stack overflow", fmt.Sprintf("%s below this thread's stack of %s", place, stack.Size(full.End-full.Start))
	}
	detail = NewInspector(t.Space).where(s.addr)
	switch m := t.Space.Map().Find(s.addr); {
	case m == nil && jumped:
		cause = "jump to unmapped memory"
	case m == nil:
		cause = "access to unmapped memory"
	case s.code != segvForbidden && s.code != segvUnmapped: // gVisor may give the second for the first
	case jumped && m.Perm&vmem.Exec == 0:
		cause = "jump to memory that is not executable"
	case m.Perm&^vmem.Shared == 0:
		cause = "access to protected memory"
	case m.Perm&(vmem.Read|vmem.Write) == vmem.Read:
		cause = "write to read-only memory"
	}
	return cause, detail
}

const (
	signalFrameSize = 4 << 10
	probeReach      = 32 << 10 // how far below sp a push or a stack probe lands
	guardReach      = 1 << 20  // how far below its stack a thread is taken to have run off the end of it
)

// overflow returns the thread's stack if a fault at addr means that it is used up: addr lies
// below the stack, in memory that is no use, and the stack pointer has come down to there.
func (t *target) overflow(thread faulted, addr uint64) *vmem.Mapping {
	set, mappings := thread.set, t.Space.Map()
	above := slices.IndexFunc(mappings, func(m vmem.Mapping) bool { return m.End > addr && m.Perm&vmem.Write != 0 })
	if set == nil || above < 0 || addr+probeReach < set.SP() {
		return nil
	}
	m, sp := &mappings[above], set.SP()
	switch {
	case m.Path != "" && m.Path[0] != '[':
		return nil // a file is no stack
	case m.Start <= addr:
		// A guard need not be a mapping of its own: madvise can put one anywhere, as glibc does from 2.42.
		if sp < addr+probeReach && sp+guardReach > addr {
			return t.stackAboveGuard(thread, m, addr)
		}
	case sp > m.Start+probeReach:
	case m.Start-min(sp, addr) <= guardReach && len(thread.Frames) > 1, thread.Whole():
		// Callers were found, so the stack pointer is no garbage. One huge frame can leap far.
		return m
	}
	return nil
}

// stackAboveGuard returns a thread's part of a writable mapping in which it has faulted, and that may hold
// the stacks of many. It returns nil unless the thread's callers, or the mapping's start, show that this is a stack.
func (t *target) stackAboveGuard(thread faulted, m *vmem.Mapping, addr uint64) *vmem.Mapping {
	const page = 4096
	if len(thread.Frames) < 2 && addr-m.Start >= probeReach {
		return nil
	}
	own := *m
	own.Start = addr&^(page-1) + page
	// The C library keeps a thread's descriptor in the last page of its stack.
	if pointer, known := thread.Regs.Get(regs.ThreadPointer); known && pointer > own.Start {
		own.End = min(own.End, pointer&^(page-1)+page)
	}
	return &own
}

func (t *target) explainAbort(c *stack.Crash, thread *snapshot.Thread) {
	// abort is never far from the top, though a handler that raises the signal again may come first.
	top := thread.Frames[:min(len(thread.Frames), 24)]
	calls := func(names ...string) bool {
		return slices.ContainsFunc(top, func(f stack.Frame) bool {
			return slices.Contains(names, strings.TrimPrefix(f.Label(), "__GI_"))
		})
	}
	var images []*symbols.Image
	for _, f := range top {
		images = append(images, t.Space.Find(uint64(f.PC)))
	}
	for _, image := range slices.Compact(images) {
		c.Message = t.abortMessage(image)
		if c.Message != "" {
			break
		}
	}
	switch {
	case calls("__assert_fail", "__assert_fail_base") || strings.Contains(c.Message, "Assertion `"):
		c.Cause = "failed assertion"
	case calls("std::terminate") && calls("__cxa_throw", "__cxa_rethrow"):
		c.Cause = "uncaught C++ exception"
	case calls("abort"):
		c.Cause = "abort"
	}
}

// abortMessage reads glibc's struct { unsigned size; char text[]; } *__abort_msg.
func (t *target) abortMessage(image *symbols.Image) string {
	if image == nil {
		return ""
	}
	if symbol, ok := image.Lookup("__abort_msg"); ok {
		if message, _ := t.memory.Word(image.Bias + symbol.Addr); message != 0 {
			return strings.TrimSpace(t.text(message + 4))
		}
	}
	return ""
}
