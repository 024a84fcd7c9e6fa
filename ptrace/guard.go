package ptrace

import (
	"sync/atomic"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/fpstack/fpstack/internal/tracee"
)

// A guard is a second tracing thread, which holds the bystanders of one stop. A thread that is seized
// but not stopped can be released only by the end of its tracer, so each stop gets a new one.
type guard struct {
	job         func(*tracee.Thread) (last bool) // nil to end the guard
	begun, done semaphore
	ended       chan struct{}

	bystanders []*bystander
	rescue     *tracee.ExecRescue
}

func startGuard() *guard {
	g := &guard{ended: make(chan struct{})}
	tracee.SpareProcessor()
	go func() {
		defer close(g.ended)
		for open := true; open; {
			tracee.OnOwnThread(func(thread *tracee.Thread) { open = g.serve(thread) })
		}
	}()
	return g
}

func (g *guard) serve(thread *tracee.Thread) (open bool) {
	for last := false; !last; g.done.post() {
		g.begun.wait(0)
		if g.job == nil {
			return false
		}
		last = g.job(thread)
	}
	return true
}

// do runs a job on the guard's thread, and waits for it, at first by spinning for so long.
func (g *guard) do(spin time.Duration, job func(*tracee.Thread) (last bool)) {
	g.job = job
	g.begun.post()
	g.done.wait(spin)
}

// end returns once no bystander is seized.
func (g *guard) end() {
	if g != nil {
		g.job = nil
		g.begun.post()
		<-g.ended
	}
}

// A semaphore wakes one OS thread from another. A channel would go through Go's
// scheduler and a third thread, which on a busy machine takes milliseconds.
type semaphore struct{ posted atomic.Uint32 }

const futexWait, futexWake = 128, 129 // both private

func (s *semaphore) post() {
	s.posted.Store(1)
	_, _, _ = unix.RawSyscall(unix.SYS_FUTEX, uintptr(unsafe.Pointer(s)), futexWake, 1)
}

func (s *semaphore) wait(spin time.Duration) {
	for start := time.Now(); !s.posted.CompareAndSwap(1, 0); {
		if time.Since(start) >= spin {
			_, _, _ = unix.Syscall6(unix.SYS_FUTEX, uintptr(unsafe.Pointer(s)), futexWait, 0, 0, 0, 0)
		}
	}
}

// seize comes before the stop.
func (g *guard) seize(p *Process, bystanders []*bystander) {
	for _, b := range bystanders {
		b.awaitTurn()
	}
	g.bystanders, g.rescue = bystanders, new(tracee.ExecRescue)
	g.rescue.Watch(p.pid)
	// A sampler may have taken the target's CPU on purpose, and would give it back by sleeping.
	const usualJob = 150 * time.Microsecond
	g.do(usualJob, func(*tracee.Thread) bool {
		for _, b := range bystanders {
			b.seize()
		}
		return false
	})
}

// beforeDetach sees that a bystander stops even if the held thread takes the signal that it was woken for.
func (g *guard) beforeDetach(tid int) {
	for more := true; more && tracee.WouldTakeIgnoredSignal(tid); {
		more = false
		g.do(0, func(*tracee.Thread) bool {
			for _, b := range g.bystanders {
				if b.interruptIfAwake() {
					b.signalled, more = true, true
				}
			}
			return false
		})
	}
}

// release comes after the stop, and adds what it repairs to the capture's account.
func (g *guard) release(c *Capture) {
	defer g.rescue.End()
	g.do(0, func(thread *tracee.Thread) bool {
		for _, b := range g.bystanders {
			if b.seized && b.wasBlocked && !b.interruptIfAwake() && b.wait.overdue() {
				b.interrupt()
			}
		}
		// Each may stop while another is settled, so this goes on until a round finds none stopped.
		for more := true; more; {
			more = false
			for _, b := range g.bystanders {
				if b.seized {
					c.note(b.settle(thread))
					b.interrupted, more = false, more || !b.seized
				}
			}
		}
		return true
	})
}
