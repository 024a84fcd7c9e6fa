package sampler

import (
	"math/rand/v2"
	"time"

	"github.com/fpstack/fpstack/internal/kernel"
	"github.com/fpstack/fpstack/internal/lang"
	"github.com/fpstack/fpstack/internal/procfs"
	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/internal/syscalls"
	"github.com/fpstack/fpstack/internal/target"
)

// A CPU profile counts a thread when it is on a CPU, as a kernel profiler does. /proc says only that it wants one:
// a server that has been woken and waits its turn looks the same, and would be charged to the call that it slept in.
// So a thread that is not steady is sampled by a visit to its CPU (visit.go). The rest, and those on CPUs
// where we may not run, are stopped from where we are.

// sampleFromHere counts a thread if it is using a CPU.
func (s *Sampler) sampleFromHere(t *thread) {
	if t.idle || !s.selects(t) {
		return
	}
	if t.account.overdue() && !t.load.steady() {
		s.affinity.leave(t.status.CPU)
		if t.load.contended() {
			s.outranked++
		}
	} else if t.load.contended() && !t.onCPU() && !t.perhapsPreemptedByUs() {
		return
	}
	if t.of.live == nil { // spare a blocked process its loading
		t.idle, _ = t.reader.Handle.Blocked()
	}
	if t.idle {
		return
	}
	if !s.readRunning(t) {
		return
	}
	r := &s.reading
	if call := r.Call(); call != nil {
		// To stop, a thread that was not on a CPU must begin a turn on one. On a crowded CPU the kernel
		// leaves some turns uncounted, but there the stop also takes long.
		const slowStop = 200 * time.Microsecond
		waited := s.held.Turns != t.reader.Activity.Turns || t.load.contended() && s.heldAfter > slowStop
		wasOnCPU := !waited || t.reader.Blocked
		if !wasOnCPU && (call.Sleeps() || !t.load.steady()) {
			return // it was only waiting there for a CPU
		}
		const starting = 100 * time.Microsecond
		if t.fresh && t.seen.Running < starting {
			return // a tracer has just let it start, and a tick that was kept waiting for that finds it at once
		}
		if !s.allowsCall(t.of) {
			// Our request takes microseconds to reach another CPU, and the thread has made this call meanwhile.
			r.Frames, r.Syscall = callerOfCall(r.Frames), syscalls.None
		}
	}
	s.countCPU(t, 1)
}

// readRunning reads a thread unless it is blocked. If it is in a system call, s.held is its activity
// during the stop, and s.heldAfter how long that took to come.
func (s *Sampler) readRunning(t *thread) bool {
	start := time.Now()
	t.reader.WhileInCall = func() {
		s.held, _ = t.reader.Handle.Activity()
		s.heldAfter = time.Since(start)
	}
	err := s.read(t, target.OnlyRunning)
	t.reader.WhileInCall = nil
	if err != nil {
		t.idle = t.reader.Blocked
		return false
	}
	t.load.noteSample(s.reading.Syscall != syscalls.None)
	return true
}

// onCPU reports whether the thread is on a CPU now, which it is if it has begun more turns than it has ended. In doubt the answer is no.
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

// perhapsPreemptedByUs goes by the odds that a new thread, which may be gone by the next tick, had the CPU that we now have.
func (t *thread) perhapsPreemptedByUs() bool {
	return t.fresh && t.status.CPU == ourCPU() && t.load.ran > 0 && rand.N(t.load.ran+t.load.queued) < t.load.ran
}

func (s *Sampler) allowsCall(w *process) bool {
	return !kernel.HasSchedstat() || w.calls.allows(s.clock.period, func() time.Duration { return systemTime(w.pid) })
}

func systemTime(pid int) time.Duration {
	stat, _ := procfs.ReadProcessStat(pid)
	return stat.System
}

// callerOfCall drops the function that makes a system call, and the C library's others around it.
func callerOfCall(frames []lang.Frame) []lang.Frame {
	inLibc := func(f *lang.Frame) bool { return f.Image != nil && target.IsCLibrary(f.Image.Path) }
	caller := 1
	for caller < len(frames) && inLibc(&frames[caller]) {
		caller++
	}
	if caller >= len(frames) {
		return frames
	}
	return frames[caller:]
}

// countCPU adds s.reading to the profile. worth is the periods that it stands for if no sample is missed.
func (s *Sampler) countCPU(t *thread, worth float64) {
	account := s.accountOf(t)
	// None of a new thread's time has been charged, and most of its like are never seen: its sample stands for them too.
	weight := int64(1)
	if !t.fresh {
		weight = account.weigh(worth)
	}
	if weight > 0 {
		account.remember(s.addCPU(t, weight))
	}
}

// addCPU adds s.reading to the profile with this weight, and returns its index there.
func (s *Sampler) addCPU(t *thread, weight int64) (sample int) {
	r := &s.reading
	if r.Syscall != syscalls.None {
		t.of.calls.left -= time.Duration(weight) * s.clock.period
	}
	sample = s.profile.Sample(t.task(), stack.Running, r.Frames, r.End.Reason)
	s.Taken++
	s.count(s.profile, sample, weight)
	return sample
}

// accountOf returns a thread's own account, or the one that the light threads of its command share.
func (s *Sampler) accountOf(t *thread) *account {
	if t.load.heavy() || t.load.settled() && s.threads <= alwaysHot {
		return &t.account
	}
	return &s.commandOf(t.of).light
}

func (s *Sampler) charge(t *thread, ran time.Duration) {
	const shortest = 100 * time.Millisecond
	period := float64(s.clock.period)
	limit := max(mostRecent*max(float64(s.affinity.count)/mostVisits, 1), float64(shortest)/period)
	s.accountOf(t).charge(float64(ran)/period, limit)
}

func (s *Sampler) settle(a *account) { a.settle(func(sample int) { s.count(s.profile, sample, 1) }) }
