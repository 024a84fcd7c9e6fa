package sampler

import (
	"errors"

	"github.com/fpstack/fpstack/internal/kernel"
	"github.com/fpstack/fpstack/internal/procfs"
	"github.com/fpstack/fpstack/internal/stack"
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

// sampleWall counts a thread whatever it is doing; or, for the waits of a CPU profile, if it is blocked.
func (s *Sampler) sampleWall(t *thread) {
	into, how, weight := s.profile, target.PeekFirst, s.slots
	if !s.options.Wall {
		into, how, weight = s.waits, target.OnlyBlocked, s.waitSlots
	}
	// since was read after t.seen, so it can be ahead of it; only the reverse shows that the thread has run.
	since := t.standing.since
	if t.gone || t.seen.Turns > since.Turns || t.seen.Running > since.Running {
		t.standing.stands = false
	}
	if !t.standing.stands {
		if t.gone || !s.selects(t) {
			return
		}
		s.lastWait.reads++
		if err := s.read(t, how); err != nil {
			s.runnable = s.runnable || errors.Is(err, target.ErrUnwanted)
			return
		}
		sample := into.Sample(t.task(), s.state(t), s.reading.Frames, s.reading.End.Reason)
		// Without the syscall file nothing says that a thread has woken, so only another look can tell.
		t.standing = standing{t.reader.Blocked && kernel.HasSyscallFile(), sample, t.reader.Activity}
	}
	if s.options.Wall {
		s.Taken++
	}
	s.count(into, t.standing.sample, weight)
}

// state words what the thread that was just read was doing.
func (s *Sampler) state(t *thread) string {
	if t.reader.Blocked {
		s.readStatus(t)
		// Outside a call, a thread that its tracer has stopped is only held up on its way.
		if s.reading.Syscall != syscalls.None || t.status.State != 't' && t.status.State != 'R' {
			return waitState(t.status.State, &s.reading)
		}
	}
	// We take a CPU ourselves whenever we look, so the time that it wants one is divided by the kernel's own count.
	t.waitedShare += float64(t.load.queued) / float64(max(t.load.queued+t.load.ran, 1))
	if t.waitedShare < 1 || !t.load.contended() {
		t.waitedShare = min(t.waitedShare, 1)
		return stack.Running
	}
	t.waitedShare--
	return stack.Runnable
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
