// Package sampler decides which threads each tick reads, and what each counts for.
package sampler

import (
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/fpstack/fpstack/internal/access"
	"github.com/fpstack/fpstack/internal/notes"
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

	session   *target.Session
	wall      bool
	stop      target.Stopper // of the step under way
	processes []*process
	byPID     map[int]*process
	affinity  affinity
	clock     clock
	profile   *profile.Builder
	// waits is where the threads of a CPU profile were blocked, looked at only while they use little CPU.
	waits    *profile.Builder
	lastWait struct {
		slots int64
		used  time.Duration
	}

	// Of the tick under way:
	now       time.Time
	slots     int64
	waitSlots int64 // what a blocked thread counts for in waits; mostly zero
	queue     []*thread
	reading   target.Reading

	queued time.Duration // time that their threads waited for a CPU

	sawWanted, sawUnwanted bool // by --thread
}

// Options say how to sample.
type Options struct {
	Frequency int  // in hertz
	Wall      bool // count every thread all the time, and not only on a CPU
	Timeline  bool // keep the order of the samples too
}

// New returns a sampler that watches no process yet.
func New(session *target.Session, options Options) *Sampler {
	s := &Sampler{session: session, wall: options.Wall, byPID: map[int]*process{}, affinity: ourAffinity()}
	tracee.SpareProcessor() // the tracer keeps one to itself, even asleep
	s.clock.period = time.Second / time.Duration(options.Frequency)
	blank := func(mode string) stack.Profile {
		metrics := []stack.Metric{{Name: "samples", Unit: "count"}, {Name: mode, Unit: "nanoseconds"}}
		return stack.Profile{Mode: mode, Metrics: metrics, Period: s.clock.period}
	}
	if s.wall {
		s.profile = profile.New(s.session.Names, blank("wall"), options.Timeline)
	} else {
		s.profile, s.waits = profile.New(s.session.Names, blank("cpu"), options.Timeline), profile.New(s.session.Names, blank("wall"), false)
	}
	return s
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

// Watch adds a process, which the next tick opens.
func (s *Sampler) Watch(pid int) { s.watch(pid, true) }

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
	return w.pid, w.command, err
}

// Execed says that a process has executed another program.
func (s *Sampler) Execed(pid int) { s.drop(s.watch(pid, true), false) }

// Exited says that a process has ended.
func (s *Sampler) Exited(pid int) {
	if w := s.byPID[pid]; w != nil {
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

// drop forgets a process's program; and the process too, unless it has executed another.
func (s *Sampler) drop(w *process, forever bool) {
	if w.live != nil {
		s.Notes.Add(w.live.Program.Finish()...)
	}
	w.close()
	if forever && !w.gone {
		w.gone = true
		delete(s.byPID, w.pid)
	}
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
	s.queue = s.queue[:0]
	for _, w := range s.processes {
		if s.wall || s.waitSlots > 0 {
			s.queue = append(s.queue, w.threads...)
		} else {
			s.queue = append(s.queue, w.hot...)
		}
	}
	return true
}

func (s *Sampler) refresh(w *process) {
	if w.gone {
		return
	}
	if w.handle != nil && !w.handle.Alive() {
		s.drop(w, false)
	}
	var err error
	if w.handle == nil {
		err = w.open()
	}
	if err == nil {
		var used time.Duration
		used, err = w.refresh(s.now)
		s.Used, s.queued, w.queued = s.Used+used, s.queued+w.queued, 0
	}
	if err == nil {
		return
	}
	ended := w.ended()
	if !ended && !errors.Is(err, ptrace.ErrGone) {
		s.Notes.Add("left out: " + access.Explain(w.pid, err).Error())
	}
	// A refusal is for one program, but asking again at every tick would cost more than the samples.
	s.drop(w, ended || !errors.Is(err, ptrace.ErrGone))
}

// planWaits decides whether this tick of a CPU profile looks at the blocked threads too.
func (s *Sampler) planWaits() {
	const every = 50 * time.Millisecond
	slots := s.clock.slots - s.lastWait.slots
	span := time.Duration(slots) * s.clock.period
	s.waitSlots = 0
	if s.wall || span < every {
		return
	}
	if MostlyWaited(s.Used-s.lastWait.used, span) {
		s.waitSlots = slots
	}
	s.lastWait.slots, s.lastWait.used = s.clock.slots, s.Used
}

// MostlyWaited reports whether so little CPU time in so long a time means that a program was waiting.
func MostlyWaited(cpu, elapsed time.Duration) bool { return cpu < elapsed/10 }

// Step samples threads of the tick under way, up to the first that is stopped. It reports whether there are more.
func (s *Sampler) Step(stop target.Stopper) bool {
	s.stop = stop
	for asked := s.session.Cost.Asked; len(s.queue) > 0 && s.session.Cost.Asked == asked; {
		t := s.queue[len(s.queue)-1]
		s.queue = s.queue[:len(s.queue)-1]
		switch {
		case t.gone:
		case s.wall:
			s.sampleWall(t, s.profile, target.PeekFirst, s.slots)
		default:
			if t.isHot {
				s.sampleCPU(t)
			}
			if s.waitSlots > 0 && !t.gone {
				s.sampleWall(t, s.waits, target.OnlyBlocked, s.waitSlots)
			}
		}
	}
	return len(s.queue) > 0
}

// selects reports whether a thread passes the --thread filter. Threads name themselves at any time, but mostly at once.
func (s *Sampler) selects(t *thread) bool {
	const stale = 250 * time.Millisecond
	if s.now.Sub(t.statusAt) > stale || t.seen.Running < 2*s.clock.period && t.lastRan.After(t.statusAt) {
		t.readStatus(s, s.now)
	}
	return t.wanted
}

// read captures a thread into s.reading.
func (s *Sampler) read(t *thread, how target.Approach) (err error) {
	w := t.of
	if w.live == nil {
		w.live, err = s.session.Load(w.handle)
		t.readStatus(s, s.now) // now with the runtime's name for it
	}
	if err == nil {
		err = w.live.Read(&t.reader, how, s.stop, &s.reading)
	}
	const persistent = 5
	t.misses++
	if !errors.Is(err, ptrace.ErrNoStop) {
		t.misses = 0
	}
	switch {
	case t.misses > 0 && t.misses < persistent: // it went into an uninterruptible wait just then
	case err == nil, errors.Is(err, target.ErrUnwanted), errors.Is(err, target.ErrStale), errors.Is(err, ptrace.ErrGone), errors.Is(err, ptrace.ErrDying):
	case s.Unread.Has(t.tid()): // only its first cause is kept, and finding one takes long
	default:
		s.Unread.Note(w.pid, t.tid(), err)
	}
	return err
}

func (s *Sampler) count(into *profile.Builder, sample int, slots int64) {
	into.Add(sample, s.now.Sub(s.profile.Profile.Start), slots, slots*int64(s.clock.period))
}
