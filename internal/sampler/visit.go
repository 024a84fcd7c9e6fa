package sampler

import (
	"math/rand/v2"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/fpstack/fpstack/internal/kernel"
	"github.com/fpstack/fpstack/internal/procfs"
	"github.com/fpstack/fpstack/internal/target"
	"github.com/fpstack/fpstack/internal/tracee"
)

// A visit samples a CPU as a kernel profiler does. We move there and sleep for a moment, and the timer that
// wakes us preempts whatever runs, at a random instruction. The scheduler notes the time of each switch, so the
// thread that left the CPU just when we got it is the one. It stays where it is until we stop it.

const (
	// mostVisits bounds the CPUs that one tick visits. With more, each sample stands for the others too.
	mostVisits = 4
	// fewThreads is how many can have their slower files read at every tick.
	fewThreads = 8
	// mostReads bounds those reads in a visit.
	mostReads = 48
	// promptly is how soon after the timer we have the CPU if we may preempt.
	promptly = 10 * time.Microsecond
)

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

func ourCPU() int {
	var cpu uint32
	_, _, _ = unix.RawSyscall(unix.SYS_GETCPU, uintptr(unsafe.Pointer(&cpu)), 0, 0)
	return int(cpu)
}

// visits is those of the tick under way.
type visits struct {
	threads []*thread // that are sampled in this way
	busy    []*thread // those of them that use a CPU
	cpus    []int     // that are still to be visited
	count   int
	worth   float64 // of each sample, in periods
}

// needsVisit reports whether a thread is sampled by a visit.
func (s *Sampler) needsVisit(t *thread) bool {
	if t.fresh || t.load.steady() || s.session.Options.Stop == target.StopNever || !kernel.HasSwitchTimes() {
		return false
	}
	return s.selects(t) && s.affinity.allowed.IsSet(t.status.CPU)
}

// planVisits chooses among the CPUs where those threads last ran.
func (s *Sampler) planVisits() {
	v := &s.visits
	var seen unix.CPUSet
	for _, t := range v.threads {
		if s.now.Sub(t.lastRan) > staysHot {
			continue
		}
		if t.load.notable() {
			v.busy = append(v.busy, t)
		}
		if len(v.threads) <= fewThreads && t.lastRan.Equal(s.now) {
			if status, err := t.reader.Handle.Status(); err == nil {
				t.status.CPU = status.CPU
			}
		}
		if cpu := t.status.CPU; !seen.IsSet(cpu) && s.affinity.allowed.IsSet(cpu) {
			seen.Set(cpu)
			v.cpus = append(v.cpus, cpu)
		}
	}
	rand.Shuffle(len(v.cpus), func(i, j int) { v.cpus[i], v.cpus[j] = v.cpus[j], v.cpus[i] })
	most := min(max(int(s.clock.period/time.Millisecond), 1), mostVisits) // each takes up to a millisecond
	v.worth = max(float64(len(v.cpus))/float64(most), 1)
	v.count = min(len(v.cpus), most)
	v.cpus = v.cpus[:v.count]
}

func (s *Sampler) visit(cpu int) {
	var one unix.CPUSet
	one.Set(cpu)
	if unix.SchedSetaffinity(0, &one) != nil {
		return
	}
	defer func() { _ = unix.SchedSetaffinity(0, &s.affinity.allowed) }()
	own, err := unix.Open("/proc/thread-self/sched", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return
	}
	defer unix.Close(own)
	for i := 0; i < len(s.visits.busy) && len(s.visits.busy) <= fewThreads; i++ {
		t := s.visits.busy[i]
		t.preemptions = procfs.ReadSwitch(t.tid()).Preemptions
	}
	queued := procfs.OwnQueued()
	s.sleepOnCPU()
	switched, woke, paused := procfs.SwitchIn(own), time.Now(), s.session.Cost.Paused
	queued = procfs.OwnQueued() - queued
	t := s.findPreempted(switched.Time)
	// If we have lost the CPU meanwhile, a thread that had gone to sleep may have been woken.
	if t == nil || procfs.SwitchIn(own).Preemptions != switched.Preemptions || !s.readRunning(t) {
		return
	}
	// It has waited for us since the timer, and not only while it was stopped.
	s.session.Cost.Paused = max(s.session.Cost.Paused, paused+time.Since(woke))
	if call := s.reading.Call(); call != nil {
		// If we were kept waiting, its sleep in this call may be what let us in, and it has been woken since.
		if call.Sleeps() && queued > promptly {
			return
		}
		// It needs one turn in order to stop. With more, it ran on before we could ask, and may only be waiting here.
		if s.held.Turns > t.seen.Turns+1 && !t.reader.Blocked || !s.allowsCall(t.of) {
			return
		}
	}
	s.countCPU(t, s.visits.worth)
}

// sleepOnCPU sleeps until the threads have recovered from our arrival.
// The scheduler lets us preempt only once the others have made up for the time that we took,
// which is longer the more of them there are. So the sleep grows while we wake late.
func (s *Sampler) sleepOnCPU() {
	const shortest, longest, tooLate = 250 * time.Microsecond, 4 * time.Millisecond, 200 * time.Microsecond
	s.sleep = min(max(s.sleep, shortest), longest, s.clock.period/4/time.Duration(s.visits.count))
	sleep := s.sleep + rand.N(2*s.sleep+1)
	due := time.Now().Add(sleep)
	tracee.RawSleep(sleep)
	if time.Since(due) > tooLate {
		s.sleep += s.sleep / 2
	} else {
		s.sleep -= s.sleep / 10
	}
}

// findPreempted returns the thread that left a CPU at this time, if it is one of ours.
func (s *Sampler) findPreempted(switched string) *thread {
	threads, reads := s.visits.threads, 0
	first := rand.N(len(threads))
	for i := 0; i < len(threads) && reads < mostReads && switched != ""; i++ {
		t := threads[(first+i)%len(threads)]
		if !s.lookIfClockMoved(t) {
			continue
		}
		reads++
		if blocked, _ := t.reader.Handle.Blocked(); blocked {
			continue
		}
		last, before := procfs.ReadSwitch(t.tid()), t.preemptions
		t.preemptions = last.Preemptions
		// If the scheduler kept us waiting, it may have been the thread's own sleep that let us in.
		if last.Time == switched && last.Preemptions > before {
			return t
		}
	}
	return nil
}
