package sampler

import (
	"math/rand/v2"
	"time"

	"golang.org/x/sys/unix"

	"github.com/fpstack/fpstack/internal/tracee"
)

// A thread is sampled from its own CPU once the share of its samples in system calls
// is above the first of these, and until it has decayed to the second: some 600 samples with none.
const oftenInCalls, seldomInCalls = 0.1, 1e-9

// affinity is the CPUs that we were given.
type affinity struct {
	allowed unix.CPUSet
	count   int
}

func ourAffinity() (a affinity) {
	if unix.SchedGetaffinity(0, &a.allowed) == nil {
		a.count = a.allowed.Count()
	}
	return a
}

func (a *affinity) movable() bool { return a.count > 1 }

// goBeside takes a thread's CPU from it at a random instruction, and returns the way back.
//
// A request from another CPU takes microseconds to arrive, and a thread that
// makes a system call in that time stops there instead. So one that makes many
// would seem to do little else. A timer on its own CPU has no such delay.
func (s *Sampler) goBeside(t *thread) (leave func()) {
	const shortest, spread = 30 * time.Microsecond, 40 * time.Microsecond
	t.readStatus(s, s.now)
	var one unix.CPUSet
	one.Set(t.status.CPU)
	if !s.affinity.allowed.IsSet(t.status.CPU) || unix.SchedSetaffinity(0, &one) != nil {
		return func() {}
	}
	tracee.Doze(shortest + rand.N(spread))
	woke, paused := time.Now(), s.session.Cost.Paused
	return func() {
		_ = unix.SchedSetaffinity(0, &s.affinity.allowed)
		s.session.Cost.Paused = max(s.session.Cost.Paused, paused+time.Since(woke))
	}
}

// warnIfDrawnToCalls tells the user when a thread's CPU is out of our reach, and its samples show the bias.
func (s *Sampler) warnIfDrawnToCalls(t *thread) {
	const enough, excess = 100 * time.Millisecond, 0.2
	if total := t.user + t.system; total >= enough && !s.affinity.allowed.IsSet(t.status.CPU) && t.inCalls > float64(t.system)/float64(total)+excess {
		s.Notes.Add("system calls have too large a share of these samples, since fpstack may not run on the program's CPU; unpin fpstack for their true share")
	}
}
