package sampler

import (
	"math/rand/v2"
	"slices"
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
	// longTurn is one that is more likely ended by the scheduler than by the thread's own sleep.
	longTurn = time.Millisecond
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

// leave moves us off a CPU, if we are on it and may use another.
func (a *affinity) leave(cpu int) {
	others := a.allowed
	others.Clear(cpu)
	if ourCPU() == cpu && unix.SchedSetaffinity(0, &others) == nil {
		_ = unix.SchedSetaffinity(0, &a.allowed)
	}
}

// visits is those of the tick under way.
type visits struct {
	threads []*thread   // that are sampled in this way
	cpus    []int       // that are still to be visited
	among   unix.CPUSet // from which those were chosen
	found   []*thread   // by them so far
	count   int
	worth   float64 // of each sample, in periods
}

// needsVisit reports whether a thread is sampled by a visit.
func (s *Sampler) needsVisit(t *thread) bool {
	if t.fresh || t.load.steady() || s.session.Options.Stop == target.StopNever || !kernel.HasSwitchTimes() {
		return false
	}
	// We cannot preempt a thread whose scheduling group is always owed more time than ours, but can stop it from another CPU.
	if t.account.overdue() && s.affinity.count > 1 && rand.N(2) == 0 {
		return false
	}
	return s.selects(t) && s.affinity.allowed.IsSet(t.status.CPU)
}

// planVisits chooses among the CPUs where those threads last ran.
func (s *Sampler) planVisits() {
	v := &s.visits
	seen := &v.among
	for _, t := range v.threads {
		if s.now.Sub(t.lastRan) > staysHot {
			continue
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

// addMoved has the threads stopped from here that have begun to run on another CPU during the visits.
// Otherwise the start of a burst would count for too little.
func (s *Sampler) addMoved() {
	v := &s.visits
	for i := 0; i < len(v.threads) && len(v.threads) <= fewThreads; i++ {
		t := v.threads[i]
		if slices.Contains(v.found, t) || t.gone || t.idle && !s.look(t) {
			continue
		}
		if status, err := t.reader.Handle.Status(); err == nil && status.State == 'R' && !v.among.IsSet(status.CPU) {
			s.running = append(s.running, t)
		}
	}
}

func (s *Sampler) visit(cpu int) {
	var one unix.CPUSet
	one.Set(cpu)
	if unix.SchedSetaffinity(0, &one) != nil {
		return
	}
	defer func() { _ = unix.SchedSetaffinity(0, &s.affinity.allowed) }()
	own, err := procfs.OpenOwnScheduling()
	if err != nil {
		return
	}
	defer own.Close()
	prompt := s.sleepOnCPU(own)
	switched, woke, paused := own.Switch(), time.Now(), s.session.Cost.Paused
	t := s.findPreempted(switched.Time)
	s.visits.found = append(s.visits.found, t)
	// If we have lost the CPU meanwhile, a thread that had gone to sleep may have been woken.
	if t == nil || own.Switch().Preemptions != switched.Preemptions || !s.readRunning(t) {
		return
	}
	// It has waited for us since the timer, and not only while it was stopped.
	s.session.Cost.Paused = max(s.session.Cost.Paused, paused+time.Since(woke))
	if call := s.reading.Call(); call != nil {
		// If we were kept waiting, its sleep in this call may be what let us in, and it has been woken since.
		if !prompt && (call.Sleeps() || !t.load.turnsLast(longTurn)) {
			return
		}
		// It needs one turn in order to stop. With more, it ran on before we could ask, and may only be waiting here.
		if s.held.Turns > t.seen.Turns+1 && !t.reader.Blocked || !s.allowsCall(t.of) {
			return
		}
	}
	s.countCPU(t, s.visits.worth)
}

// sleepOnCPU sleeps until its timer lets us preempt, and reports false if none did in time.
// The scheduler refuses while another thread is owed more time than we are. Each wait for
// the CPU is to our credit, so to sleep again at once, with no work in between, soon succeeds.
func (s *Sampler) sleepOnCPU(own *procfs.OwnScheduling) (prompt bool) {
	const shortest, longest = 250 * time.Microsecond, 8 * time.Millisecond
	budget := min(s.clock.period/time.Duration(s.visits.count), longest)
	sleep := min(shortest, budget/4)
	jitter := sleep
	if time.Since(s.clock.due) > sleep {
		jitter = time.Millisecond // we may have come in at the scheduler's own tick, with which a program can be in step
	}
	for start := time.Now(); !prompt && time.Since(start) < budget; {
		prompt = s.sleepUntil(own, time.Now().Add(sleep+rand.N(jitter+1)))
	}
	return prompt
}

// sleepUntil reports whether it had the CPU back at once.
func (s *Sampler) sleepUntil(own *procfs.OwnScheduling, due time.Time) (prompt bool) {
	const shortestSleep = 2 * settling
	for time.Until(due) > shortestSleep {
		queued := own.Queued()
		if s.Serve == nil {
			tracee.RawSleep(time.Until(due))
		} else if s.Serve(due) {
			continue
		}
		return own.Queued()-queued <= promptly
	}
	return false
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
		if procfs.ReadSwitch(t.tid()).Time == switched {
			return t
		}
	}
	return nil
}
