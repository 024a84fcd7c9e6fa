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
// wakes us preempts whatever runs, at a random instruction. The thread that we preempted is the one that wants
// this CPU and whose count of preemptions has risen. It stays where it is until we stop it.

const (
	// mostVisits bounds the CPUs that one tick visits. With more, each sample stands for the others too.
	mostVisits = 4
	// fewThreads is how many can have their slower files read at every tick.
	fewThreads = 8
	// mostReads bounds those reads before a visit, and again after it.
	mostReads = 48
	// shortestSleep lets the threads recover from our arrival, and the scheduler forget the time that we took.
	shortestSleep = 250 * time.Microsecond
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
	cpus    []int     // that are still to be visited
	worth   float64   // of each sample, in periods
}

// needsVisit reports whether a thread is sampled by a visit.
func (s *Sampler) needsVisit(t *thread) bool {
	if t.fresh || t.load.steady() || s.session.Options.Stop == target.StopNever || !kernel.HasSchedstat() {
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
		if len(v.threads) <= fewThreads && t.lastRan.Equal(s.now) {
			t.readCPU()
		}
		if cpu := t.status.CPU; !seen.IsSet(cpu) && s.affinity.allowed.IsSet(cpu) {
			seen.Set(cpu)
			v.cpus = append(v.cpus, cpu)
		}
	}
	rand.Shuffle(len(v.cpus), func(i, j int) { v.cpus[i], v.cpus[j] = v.cpus[j], v.cpus[i] })
	most := min(max(int(s.clock.period/time.Millisecond), 1), mostVisits) // each takes up to a millisecond
	v.worth = max(float64(len(v.cpus))/float64(most), 1)
	v.cpus = v.cpus[:min(len(v.cpus), most)]
}

func (s *Sampler) visit(cpu int) {
	var one unix.CPUSet
	one.Set(cpu)
	if unix.SchedSetaffinity(0, &one) != nil {
		return
	}
	defer func() { _ = unix.SchedSetaffinity(0, &s.affinity.allowed) }()
	s.ownClock.prepare()
	s.countPreemptions()
	shortest := min(shortestSleep, s.clock.period/4)
	tracee.RawSleep(shortest + rand.N(2*shortest))
	woke, paused := s.ownClock.read(), s.session.Cost.Paused
	t := s.findPreempted(cpu)
	if t == nil || !s.readRunning(t) {
		return
	}
	// It has waited for us since the timer, and not only while it was stopped.
	s.session.Cost.Paused = max(s.session.Cost.Paused, paused+time.Since(woke.at))
	if call := s.reading.Call(); call != nil && !t.reader.Blocked {
		// Another thread may have preempted it during our sleep, and it may have slept and woken since.
		if call.Sleeps() && !t.counted || !preemptedAtWaking(woke, s.held.ours, t.seen, s.held.its) || !s.allowsCall(t.of) {
			return
		}
	}
	s.countCPU(t, s.visits.worth)
}

// preemptions is a thread's count of them, and its turns on a CPU when that was read.
type preemptions struct{ count, turns uint64 }

func (t *thread) readPreemptions() {
	status, _ := procfs.ReadStatus(t.tid())
	t.preemptions = preemptions{uint64(status.Int("nonvoluntary_ctxt_switches")), t.seen.Turns}
}

// countPreemptions brings the counts up to date, as far as there is time.
func (s *Sampler) countPreemptions() {
	threads, reads := s.visits.threads, 0
	first := rand.N(len(threads))
	for i := range threads {
		t := threads[(first+i)%len(threads)]
		t.counted = len(threads) > fewThreads && t.preemptions.turns == t.seen.Turns
		if !t.counted && reads < mostReads {
			t.readPreemptions()
			t.counted = true
			reads++
		}
	}
}

// findPreempted returns the thread that we took this CPU from, if it is one of ours.
func (s *Sampler) findPreempted(cpu int) *thread {
	threads, reads := s.visits.threads, 0
	first := rand.N(len(threads))
	for i := 0; i < len(threads) && reads < mostReads; i++ {
		t := threads[(first+i)%len(threads)]
		if !s.lookIfClockMoved(t) {
			continue
		}
		reads++
		if !t.readCPU() || t.status.CPU != cpu {
			continue
		}
		before := t.preemptions.count
		t.readPreemptions()
		if t.preemptions.count > before {
			return t
		}
	}
	return nil
}

// readCPU notes where a thread last ran, and reports whether it wants a CPU now.
func (t *thread) readCPU() bool {
	status, err := t.reader.Handle.Status()
	if err == nil {
		t.status.CPU = status.CPU
	}
	return status.State == 'R'
}
