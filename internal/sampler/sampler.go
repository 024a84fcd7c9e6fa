// Package sampler decides which threads each tick reads, and what each counts for.
package sampler

import (
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/fpstack/fpstack/internal/notes"
	"github.com/fpstack/fpstack/internal/procfs"
	"github.com/fpstack/fpstack/internal/profile"
	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/internal/target"
	"github.com/fpstack/fpstack/internal/tracee"
	"github.com/fpstack/fpstack/ptrace"
)

// A Sampler samples a changing set of processes. Its driver calls Begin when a
// tick is due, and then Step until that reports false.
type Sampler struct {
	Taken  int           // samples
	Used   time.Duration // CPU time, by the processes' own clocks
	Unread target.Unread
	Notes  notes.Lines
	// Serve, if set, is how a tracer that is attached sleeps: until a time, or until it has served an event, which it reports.
	// If it served none during a visit, what a thread does just after an event would never be sampled.
	Serve func(until time.Time) bool

	session   *target.Session
	options   Options
	stop      target.Stopper // of the step under way
	processes []*process
	byPID     map[int]*process
	threads   int // of all of them
	commands  map[string]*command
	resumed   []resumed
	affinity  affinity
	clock     clock
	profile   *profile.Builder
	// waits is where the threads of a CPU profile were blocked, looked at only while they use little CPU.
	waits    *profile.Builder
	lastWait struct {
		slots int64
		used  time.Duration
		reads int // of stacks
	}

	// Of the tick under way:
	now       time.Time
	slots     int64
	waitSlots int64     // what a blocked thread counts for in waits; mostly zero
	queue     []*thread // whose waits are still to be sampled
	running   []*thread // that are still to be stopped from where we are
	visits    visits
	tried     []int // the threads that SampleResumed has dealt with
	runnable  bool  // a look at the waits has found a thread that wants a CPU
	held      ptrace.Activity
	heldAfter time.Duration
	reading   target.Reading

	queued        time.Duration // time that their threads waited for a CPU
	runnableSlots int64         // in which they used little CPU, though one of them wanted it
	outranked     int           // looks at a thread on a crowded CPU that no visit had caught for long
	exitedCPU     time.Duration // of the processes that have ended

	sawWanted, sawUnwanted bool // by --thread
}

// Options say how to sample.
type Options struct {
	Frequency int  // in hertz
	Wall      bool // count every thread all the time, and not only on a CPU
	Timeline  bool // keep the order of the samples too
	// AlwaysWaits gives a CPU profile its waits even while the program is busy.
	AlwaysWaits bool
	// Thrift, if set, is how seldom it is enough to look at the threads of a crowd that hardly runs.
	Thrift time.Duration
}

// New returns a sampler that watches no process yet.
func New(session *target.Session, options Options) *Sampler {
	s := &Sampler{session: session, options: options, byPID: map[int]*process{}, commands: map[string]*command{}, affinity: ourAffinity()}
	tracee.SpareProcessor() // the tracer keeps one to itself, even asleep
	s.clock.period = time.Second / time.Duration(options.Frequency)
	s.newProfiles()
	return s
}

func (s *Sampler) newProfiles() {
	blank := func(mode string) stack.Profile {
		metrics := []stack.Metric{{Name: "samples", Unit: "count"}, {Name: mode, Unit: "nanoseconds"}}
		return stack.Profile{Mode: mode, Metrics: metrics, Period: s.clock.period}
	}
	if s.options.Wall {
		s.profile = profile.New(s.session.Names, blank("wall"), s.options.Timeline)
	} else {
		s.profile, s.waits = profile.New(s.session.Names, blank("cpu"), s.options.Timeline), profile.New(s.session.Names, blank("wall"), false)
	}
}

// Start starts the clock.
func (s *Sampler) Start(title string) {
	s.profile.Profile.Title, s.profile.Profile.Start = title, time.Now()
	s.clock.restart(s.profile.Profile.Start)
}

// Elapsed is the time since Start.
func (s *Sampler) Elapsed() time.Duration { return time.Since(s.profile.Profile.Start) }

// NextTick is when Begin will next start a tick.
func (s *Sampler) NextTick() time.Time { return s.clock.next }

// Skip gives up the ticks that were missed, so that no one sample stands for a time when we were away.
func (s *Sampler) Skip() { s.clock.skip(time.Now()) }

// Fresh returns a profile of the samples since its last call, which shares nothing that will change.
func (s *Sampler) Fresh() *stack.Profile { return s.profile.Fresh() }

// PIDs returns the processes that are watched.
func (s *Sampler) PIDs() []int { return slices.Collect(maps.Keys(s.byPID)) }

// Empty reports whether there are none.
func (s *Sampler) Empty() bool { return len(s.byPID) == 0 }

// Watch adds a process that began within the run, which the next tick opens. Until then it has its parent's name.
func (s *Sampler) Watch(pid, parent int) {
	if w := s.watch(pid, true); w.command == "" && s.byPID[parent] != nil {
		w.command = s.byPID[parent].command
	}
}

// WatchRunning adds a process that may be older than the run, whose CPU time so far is not ours to count.
func (s *Sampler) WatchRunning(pid int) { s.watch(pid, s.clock.ticks > 0) }

// Open is WatchRunning for a process that the user named, perhaps by one of its threads.
// It fails now if that cannot be read.
func (s *Sampler) Open(id int) (pid int, command string, err error) {
	l, err := s.session.Open(id)
	if err != nil {
		return 0, "", err
	}
	defer l.Process.Close()
	threads, err := l.Process.Threads()
	if err != nil {
		return 0, "", err
	}
	if _, err := threads[len(threads)-1].Blocked(); err != nil && !errors.Is(err, ptrace.ErrGone) {
		return 0, "", err
	}
	w := s.watch(l.Process.PID(), false)
	if w.handle == nil {
		err = w.open()
	}
	if err == nil {
		s.now = time.Now()
		s.refresh(w) // the first look at thousands of threads takes many periods
	}
	return w.pid, w.command, err
}

// Execed says that a process has executed another program.
func (s *Sampler) Execed(pid int) {
	w := s.watch(pid, true)
	if cpu, exists := procfs.CPUTime(pid); exists && w.command != "" {
		s.noteCPU(w, cpu)
	}
	s.drop(w, false)
	stat, _ := procfs.ReadStat(pid)
	w.command = stat.Name
}

// Exited says that a process has ended, with so much CPU time in all.
func (s *Sampler) Exited(pid int, cpu time.Duration) {
	if w := s.byPID[pid]; w != nil {
		s.noteCPU(w, cpu)
		s.drop(w, true)
	}
}

// Slept is how long at least a thread had been waiting, if it has only just woken. resumed is when a tracer last let it run.
func (s *Sampler) Slept(pid, tid int, resumed time.Time) time.Duration {
	const waking = 500 * time.Microsecond
	w := s.byPID[pid]
	if w == nil {
		return 0
	}
	for _, t := range w.threads {
		if t.tid() != tid {
			continue
		}
		if now, err := t.reader.Handle.Activity(); err == nil && now.Turns == t.seen.Turns+1 && now.Running-t.seen.Running < waking {
			// Time that it waited for us or for a CPU may have come before the call, and must not shorten it.
			return max(min(time.Since(t.seenAt), time.Since(resumed))-(now.Queued-t.seen.Queued)-waking, 0)
		}
	}
	return 0
}

// watch adds a process. born says that all its CPU time falls within the run.
func (s *Sampler) watch(pid int, born bool) *process {
	if s.byPID[pid] == nil {
		s.byPID[pid] = &process{pid: pid, cpuKnown: born}
		s.processes = append(s.processes, s.byPID[pid])
	}
	return s.byPID[pid]
}

// Begin starts a tick if one is due, and reports whether it did.
func (s *Sampler) Begin() bool {
	s.now = time.Now()
	s.slots = s.clock.tick(s.now)
	if s.slots == 0 {
		return false
	}
	for _, w := range s.processes {
		s.refresh(w)
	}
	s.processes = slices.DeleteFunc(s.processes, func(w *process) bool { return w.gone })
	s.planWaits()
	s.queue, s.visits = s.queue[:0], visits{threads: s.visits.threads[:0], found: s.visits.found[:0], cpus: s.visits.cpus[:0]}
	for _, w := range s.processes {
		if s.options.Wall || s.waitSlots > 0 {
			s.queue = append(s.queue, w.threads...)
		}
		if !s.options.Wall {
			s.planCPU(w)
		}
	}
	s.planVisits()
	s.tried = s.tried[:0]
	return true
}

func (s *Sampler) planCPU(w *process) {
	for _, t := range w.hot {
		switch {
		case slices.Contains(s.tried, t.tid()):
			t.account.forgive()
		case s.needsVisit(t):
			s.visits.threads = append(s.visits.threads, t)
		default:
			s.running = append(s.running, t)
		}
	}
}

// planWaits decides whether this tick of a CPU profile looks at the blocked threads too.
func (s *Sampler) planWaits() {
	every := 50 * time.Millisecond
	if s.options.AlwaysWaits { // so that the reads take under a thousandth of our time
		every = time.Duration(s.lastWait.reads) * 80 * time.Millisecond
	}
	slots := s.clock.slots - s.lastWait.slots
	span := time.Duration(slots) * s.clock.period
	if s.runnable {
		s.runnableSlots += s.waitSlots
	}
	s.waitSlots, s.runnable = 0, false
	if s.options.Wall || span < every {
		return
	}
	if s.options.AlwaysWaits || MostlyWaited(s.Used-s.lastWait.used, span) {
		s.waitSlots = slots
	}
	s.lastWait.slots, s.lastWait.used, s.lastWait.reads = s.clock.slots, s.Used, 0
}

// MostlyWaited reports whether so little CPU time in so long a time means that a program was waiting.
func MostlyWaited(cpu, elapsed time.Duration) bool { return cpu < elapsed/10 }

// Step samples threads of the tick under way, up to the first that is stopped. It reports whether there are more.
func (s *Sampler) Step(stop target.Stopper) bool {
	s.stop = stop
	for asked := s.session.Cost.Asked; s.session.Cost.Asked == asked; {
		switch {
		case len(s.running) > 0:
			if t := takeAny(&s.running); !t.gone {
				s.sampleFromHere(t)
			}
		case len(s.visits.cpus) > 0:
			s.visit(takeAny(&s.visits.cpus))
			if len(s.visits.cpus) == 0 {
				s.addMoved()
			}
		case len(s.queue) > 0:
			s.sampleWall(takeLast(&s.queue))
		default:
			return false
		}
	}
	return len(s.running)+len(s.visits.cpus)+len(s.queue) > 0
}

// takeAny removes a random item, so that none is always the last to be reached.
func takeAny[T any](items *[]T) T {
	all := *items
	i, last := rand.N(len(all)), len(all)-1
	all[i], all[last] = all[last], all[i]
	return takeLast(items)
}

func takeLast[T any](items *[]T) T {
	last := len(*items) - 1
	item := (*items)[last]
	*items = (*items)[:last]
	return item
}

func (s *Sampler) count(into *profile.Builder, sample int, slots int64) {
	into.Add(sample, s.now.Sub(s.profile.Profile.Start), slots, slots*int64(s.clock.period))
}
