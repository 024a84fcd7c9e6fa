package sampler

import (
	"math/rand/v2"
	"time"

	"github.com/fpstack/fpstack/internal/procfs"
	"github.com/fpstack/fpstack/internal/syscalls"
	"github.com/fpstack/fpstack/internal/target"
)

// An account decides how much a thread that wants a CPU counts for.
//
// It counts whenever a tick finds it on a CPU, as under a kernel profiler. That
// misses the thread whose CPU we have just taken, which /proc cannot tell from the
// others that wait. So a waiting thread counts too, while it has had more CPU time than samples.
type account struct {
	// ran and queued are its recent time on a CPU and waiting for one.
	ran, queued time.Duration
	// user and system are its recent time outside and inside the kernel.
	user, system time.Duration
	// owed is CPU time that no sample stands for yet.
	owed time.Duration
	// idle says that it was blocked at the last look, and has not run since.
	idle bool
	// turnOver is the last of its turns on a CPU that is known to have ended.
	turnOver uint64
	// uncounted is how many of its turns the kernel is known to have left out of its activity.
	uncounted int64
	// inCalls is the share of its recent samples that were in a system call.
	inCalls float64
	beside  bool
}

func (a *account) charge(ran, queued time.Duration) {
	const recent = 200 * time.Millisecond
	a.ran, a.queued, a.owed, a.idle = a.ran+ran, a.queued+queued, a.owed+ran, false
	for a.ran+a.queued > recent {
		a.ran, a.queued = a.ran/2, a.queued/2
	}
}

func (a *account) split(user, system time.Duration) {
	const recent = time.Second
	for a.user, a.system = a.user+user, a.system+system; a.user+a.system > recent; {
		a.user, a.system = a.user/2, a.system/2
	}
}

func (a *account) contended() bool { return a.queued*20 > a.ran }

// onCPU reports whether the thread is on a CPU now, which its state does not tell from waiting for one.
// It is, if it has begun more turns than it has ended. In doubt the answer is no.
func (t *thread) onCPU() bool {
	status, err := procfs.ReadStatus(t.tid())
	now, later := t.reader.Handle.Activity()
	if err != nil || later != nil {
		return false
	}
	ended := status.TurnsEnded()
	t.uncounted = max(t.uncounted, int64(ended-now.Turns))
	return now.Turns+uint64(t.uncounted) > ended
}

// weight returns the number of periods that a sample would stand for, if the thread is found running now.
func (s *Sampler) weight(t *thread, beside bool) int64 {
	const lag = 4 * time.Millisecond // of the scheduler's account
	if !t.contended() && s.slots == 1 && !beside {
		t.owed = 0
		return 1
	}
	period := s.clock.period
	// Older time was spent somewhere else than what we would see now.
	limit := time.Duration(2*s.slots+8)*period + 4*lag
	t.owed = min(t.owed, limit)
	if t.turnOver != t.seen.Turns {
		if t.onCPU() {
			return min(s.slots, 1+int64(t.seen.Running/period), int64((t.owed+limit)/period))
		}
		t.turnOver = t.seen.Turns
	}
	if t.seen.Running < 2*period {
		// It may be gone before it is owed a sample, so go by the odds that it was we who took its CPU.
		ours := t.ran / time.Duration(max(s.affinity.count, 1))
		if ours > 0 && rand.N(ours+t.queued) < ours {
			return 1
		}
		return 0
	}
	return max(int64(t.owed/period)-1, 0)
}

// waitedInCall reports whether a thread that was found in a system call was only
// waiting there for a CPU, as threads do when they wake and when they are preempted.
func (t *thread) waitedInCall(call syscalls.Call) bool {
	const enough, margin = 50 * time.Millisecond, 0.03
	switch total := t.user + t.system; {
	case !t.reader.WasQueued || !t.contended():
		return false
	case total < enough:
		return call.Sleeps()
	default:
		return t.inCalls > float64(t.system)/float64(total)+margin
	}
}

// sampleCPU counts a thread if it is using a CPU.
func (s *Sampler) sampleCPU(t *thread) {
	if t.idle || !s.selects(t) {
		return
	}
	t.beside = t.inCalls > oftenInCalls || t.beside && t.inCalls > seldomInCalls
	beside := t.beside && s.session.Options.Stop != target.StopNever && s.affinity.movable()
	weight := s.weight(t, beside)
	if weight <= 0 {
		return
	}
	if beside || t.of.live == nil {
		if t.idle, _ = t.reader.Handle.Blocked(); t.idle {
			return
		}
	}
	if beside {
		defer s.goBeside(t)()
	}
	r := &s.reading
	if err := s.read(t, target.OnlyRunning); err != nil {
		t.idle = t.reader.Blocked
		return
	}
	inCall := 0.0
	if r.Syscall != syscalls.None {
		if t.waitedInCall(syscalls.Call{Arch: r.Regs.Arch, Number: r.Syscall, Args: r.Args}) {
			return
		}
		inCall = 1
	}
	const memory = 32 // samples
	t.inCalls += (inCall - t.inCalls) / memory
	s.warnIfDrawnToCalls(t)
	t.owed -= time.Duration(weight) * s.clock.period
	s.Taken++
	s.count(s.profile, s.profile.Sample(t.task(), "", r.Frames, r.End.Reason), weight)
}
