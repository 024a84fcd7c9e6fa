package ptrace

import (
	"time"

	"github.com/fpstack/fpstack/internal/tracee"
)

// A guard is a second tracing thread, which holds the bystanders of one stop. A thread that is seized
// but not stopped can be released only by the end of its tracer, so each stop gets a new one.
type guard struct {
	jobs  chan func(*tracee.Thread) (last bool)
	done  chan struct{}
	ended chan struct{}

	bystanders []*bystander
	rescue     *tracee.ExecRescue
}

func startGuard() *guard {
	g := &guard{jobs: make(chan func(*tracee.Thread) bool), done: make(chan struct{}, 1), ended: make(chan struct{})}
	go func() {
		defer close(g.ended)
		for open := true; open; {
			tracee.OnOwnThread(func(thread *tracee.Thread) { open = g.serve(thread) })
		}
	}()
	return g
}

func (g *guard) serve(thread *tracee.Thread) (open bool) {
	for job := range g.jobs {
		last := job(thread)
		g.done <- struct{}{}
		if last {
			return true
		}
	}
	return false
}

// do runs a job on the guard's thread.
func (g *guard) do(job func(*tracee.Thread) (last bool)) {
	g.jobs <- job
	<-g.done
}

// end returns once no bystander is seized.
func (g *guard) end() {
	if g != nil {
		close(g.jobs)
		<-g.ended
	}
}

// seize comes before the stop.
func (g *guard) seize(p *Process, bystanders []*bystander) {
	for _, b := range bystanders {
		b.awaitTurn()
	}
	g.bystanders, g.rescue = bystanders, new(tracee.ExecRescue)
	g.rescue.Watch(p.pid)
	g.jobs <- func(*tracee.Thread) bool {
		for _, b := range bystanders {
			b.seize()
		}
		return false
	}
	// A sampler may have taken the target's CPU on purpose, and would give it back by sleeping.
	const usualJob = 150 * time.Microsecond
	for start := time.Now(); len(g.done) == 0 && time.Since(start) < usualJob; {
	}
	<-g.done
}

// beforeDetach sees that a bystander stops even if the held thread takes the signal that it was woken for.
func (g *guard) beforeDetach(tid int) {
	for more := true; more && tracee.WouldTakeIgnoredSignal(tid); {
		more = false
		g.do(func(*tracee.Thread) bool {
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
	g.do(func(thread *tracee.Thread) bool {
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
