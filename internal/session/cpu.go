package session

import (
	"math/rand/v2"
	"time"

	"github.com/fpstack/fpstack/internal/syscalls"
)

// An account decides how much a thread that wants a CPU counts for.
//
// With a CPU to itself it counts whenever a tick finds it running, as under a
// kernel profiler. But /proc shows a thread that waits for a CPU as running too.
// Such a thread is sampled against the time that the scheduler really gave it.
type account struct {
	// ran and queued are its recent time on a CPU and waiting for one.
	ran, queued time.Duration
	// owed is CPU time that no sample stands for yet.
	owed time.Duration
	// idle says that it was blocked at the last look, and has not run since.
	idle bool
	// inCalls is the share of its recent samples that were in a system call.
	inCalls float64
}

func (a *account) charge(ran, queued time.Duration) {
	const recent = 200 * time.Millisecond
	a.ran, a.queued, a.owed, a.idle = a.ran+ran, a.queued+queued, a.owed+ran, false
	for a.ran+a.queued > recent {
		a.ran, a.queued = a.ran/2, a.queued/2
	}
}

// weight returns the number of periods that a sample would stand for, if the thread is found running now.
func (s *sampler) weight(t *sampled, beside bool) int64 {
	const (
		contended = 20 // it waits for more than one part in this many
		mostSaved = 8  // periods: older time was spent somewhere else than what we would see now
	)
	period := s.clock.period
	if young := t.seen.Running < 4*period; young || t.queued*contended <= t.ran && s.slots == 1 && !beside {
		t.owed = 0
		// It has too little history to be held to, and may be gone by the next tick.
		if young && t.ran > 0 && rand.N(t.ran+t.queued) >= t.ran {
			return 0
		}
		return min(s.slots, 1+int64(t.seen.Running/period))
	}
	t.owed = min(t.owed, time.Duration(s.slots+mostSaved)*period)
	if t.owed <= 0 {
		return 0
	}
	if owed := int64(t.owed / period); owed > mostSaved/2 {
		return owed - mostSaved/2 + 1
	}
	return 1
}

// sampleCPU counts a thread if it is using a CPU.
func (s *sampler) sampleCPU(t *sampled) {
	if t.idle || !s.selects(t) {
		return
	}
	beside := t.inCalls > oftenInCalls && s.Stop != StopNever && s.affinity.movable()
	weight := s.weight(t, beside)
	if weight == 0 {
		return
	}
	if beside || t.of.live == nil {
		if t.idle, _ = t.Blocked(); t.idle {
			return
		}
	}
	if beside {
		defer s.goBeside(t)()
	}
	r := &s.reading
	if err := s.read(t, onlyRunning); err != nil {
		t.idle = t.blocked
		return
	}
	const memory = 1.0 / 32
	t.inCalls -= t.inCalls * memory
	if r.syscall != syscalls.None {
		t.inCalls += memory
		// It had been woken, and was still waiting for a CPU on which to return.
		if call := (syscalls.Call{Arch: r.regs.Arch, Number: r.syscall, Args: r.args}); t.wasQueued && call.Sleeps() {
			return
		}
	}
	t.owed -= time.Duration(weight) * s.clock.period
	s.taken++
	s.count(s.tally, s.tally.sample(t.task(), "", r), weight)
}
