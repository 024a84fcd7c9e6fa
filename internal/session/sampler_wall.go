package session

import (
	"github.com/fpstack/fpstack/internal/procfs"
	"github.com/fpstack/fpstack/internal/syscalls"
	"github.com/fpstack/fpstack/ptrace"
)

// standing is the sample of a blocked thread, which holds for as long as it does not run.
type standing struct {
	stands bool
	sample int
	since  ptrace.Activity
}

// sampleWall counts a thread whatever it is doing; or, with onlyBlocked, if it waits.
func (s *sampler) sampleWall(t *sampled, into *tally, how approach, weight int64) {
	// The capture is later than the look, so it may have seen more.
	if !t.stands || t.seen.Turns > t.since.Turns || t.seen.Running > t.since.Running {
		if t.stands = false; !s.selects(t) || s.read(t, how) != nil {
			return
		}
		state := ""
		if t.blocked {
			t.readStatus(s, s.now)
			state = waitState(t.status.State, &s.reading)
		}
		t.standing = standing{t.blocked, into.sample(t.task(), state, &s.reading), t.activity}
	}
	if into == s.tally {
		s.taken++
	}
	s.count(into, t.sample, weight)
}

// waitState words what a blocked thread is in: "sleeping in futex".
func waitState(state byte, r *reading) string {
	if state == 'R' || state == 't' {
		state = 'S' // it has woken since, or is between two of its tracer's events
	}
	if r.syscall == syscalls.None {
		return procfs.StateName(state)
	}
	return procfs.StateName(state) + " in " + syscalls.Name(r.regs.Arch, r.syscall)
}
