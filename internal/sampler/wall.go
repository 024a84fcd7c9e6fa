package sampler

import (
	"github.com/fpstack/fpstack/internal/kernel"
	"github.com/fpstack/fpstack/internal/procfs"
	"github.com/fpstack/fpstack/internal/profile"
	"github.com/fpstack/fpstack/internal/syscalls"
	"github.com/fpstack/fpstack/internal/target"
	"github.com/fpstack/fpstack/ptrace"
)

// standing is the sample of a blocked thread, which holds for as long as it does not run.
type standing struct {
	stands bool
	sample int
	since  ptrace.Activity
}

// sampleWall counts a thread whatever it is doing; or, with onlyBlocked, if it waits.
func (s *Sampler) sampleWall(t *thread, into *profile.Builder, how target.Approach, weight int64) {
	// t.since was read after t.seen, so it can be ahead of it; only the reverse shows that the thread has run.
	if !t.stands || t.seen.Turns > t.since.Turns || t.seen.Running > t.since.Running {
		t.stands = false
		if !s.selects(t) || s.read(t, how) != nil {
			return
		}
		state := ""
		if t.reader.Blocked {
			t.readStatus(s, s.now)
			state = waitState(t.status.State, &s.reading)
		}
		// Without the syscall file nothing says that a thread has woken, so only another look can tell.
		t.standing = standing{t.reader.Blocked && kernel.HasSyscallFile(), into.Sample(t.task(), state, s.reading.Frames, s.reading.End.Reason), t.reader.Activity}
	}
	if into == s.profile {
		s.Taken++
	}
	s.count(into, t.sample, weight)
}

// waitState words what a blocked thread is in: "sleeping in futex".
func waitState(state byte, r *target.Reading) string {
	if state == 'R' || state == 't' {
		state = 'S' // it has woken since, or is between two of its tracer's events
	}
	if r.Syscall == syscalls.None {
		return procfs.StateName(state)
	}
	return procfs.StateName(state) + " in " + syscalls.Name(r.Regs.Arch, r.Syscall)
}
