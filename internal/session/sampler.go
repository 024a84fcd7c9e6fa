package session

import (
	"errors"
	"slices"
	"time"

	"github.com/fpstack/fpstack/internal/access"
	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/internal/tracee"
	"github.com/fpstack/fpstack/ptrace"
)

// A sampler samples a changing set of processes. Its driver calls begin when a
// tick is due, and then step until that reports false.
type sampler struct {
	*session
	wall      bool
	shownLive bool    // another goroutine may be reading the frames
	stop      stopper // set by the driver

	processes []*watched
	byPID     map[int]*watched
	affinity  affinity
	clock     clock
	tally     *tally
	// waits is where the threads of a CPU profile were blocked, looked at only while they use little CPU.
	waits    *tally
	lastWait struct {
		slots int64
		used  time.Duration
	}

	// Of the tick under way:
	now       time.Time
	slots     int64
	waitSlots int64 // what a blocked thread counts for in waits; mostly zero
	queue     []*sampled
	reading   reading

	taken  int           // samples
	used   time.Duration // CPU time, by the processes' own clocks
	queued time.Duration // time that their threads waited for a CPU
	unread unreadThreads
	notes  lines

	sawWanted, sawUnwanted bool // by --thread
}

func newSampler(options *RecordOptions) *sampler {
	s := &sampler{session: newSession(options.Options), wall: options.Wall, byPID: map[int]*watched{}, affinity: ourAffinity()}
	tracee.SpareProcessor() // the tracer keeps one to itself, even asleep: see tracee.Doze
	s.repeated, s.shownLive = true, options.Live != nil
	s.clock.period = time.Second / time.Duration(options.Frequency)
	blank := func(mode string) stack.Profile {
		metrics := []stack.Metric{{Name: "samples", Unit: "count"}, {Name: mode, Unit: "nanoseconds"}}
		return stack.Profile{Mode: mode, Metrics: metrics, Period: s.clock.period}
	}
	if s.wall {
		s.tally = newTally(s.names, blank("wall"), options.Timeline)
	} else {
		s.tally, s.waits = newTally(s.names, blank("cpu"), options.Timeline), newTally(s.names, blank("wall"), false)
	}
	return s
}

// start starts the clock.
func (s *sampler) start(title string) {
	s.tally.profile.Title, s.tally.profile.Start = title, time.Now()
	s.clock.restart(s.tally.profile.Start)
}

func (s *sampler) elapsed() time.Duration { return time.Since(s.tally.profile.Start) }

// watch adds a process, which the next tick opens. born says that all its CPU time falls within the run.
func (s *sampler) watch(pid int, born bool) *watched {
	if s.byPID[pid] == nil {
		s.byPID[pid] = &watched{pid: pid, cpuKnown: born}
		s.processes = append(s.processes, s.byPID[pid])
	}
	return s.byPID[pid]
}

// drop forgets a process's program; and the process too, unless it has executed another.
func (s *sampler) drop(w *watched, forever bool) {
	if w.live != nil {
		if !s.shownLive {
			w.live.finishRuntimes()
		}
		s.notes.add(w.live.warnings...)
		s.notes.add(w.live.Space.Warnings()...)
	}
	w.close()
	if forever && !w.gone {
		w.gone = true
		delete(s.byPID, w.pid)
	}
}

// begin starts a tick if one is due, and reports whether it did.
func (s *sampler) begin() bool {
	s.now = time.Now()
	if s.slots = s.clock.tick(s.now); s.slots == 0 {
		return false
	}
	for _, w := range s.processes {
		s.refresh(w)
	}
	s.processes = slices.DeleteFunc(s.processes, func(w *watched) bool { return w.gone })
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

func (s *sampler) refresh(w *watched) {
	if w.gone {
		return
	}
	if w.process != nil && !w.process.Alive() {
		s.drop(w, false)
	}
	var err error
	if w.process == nil {
		err = w.open()
	}
	if err == nil {
		var used time.Duration
		used, err = w.refresh(s.now)
		s.used, s.queued, w.queued = s.used+used, s.queued+w.queued, 0
	}
	if err == nil {
		return
	}
	ended := w.ended()
	if !ended && !errors.Is(err, ptrace.ErrGone) {
		s.notes.add("left out: " + access.Explain(w.pid, err).Error())
	}
	// A refusal is for one program, but asking again at every tick would cost more than the samples.
	s.drop(w, ended || !errors.Is(err, ptrace.ErrGone))
}

// planWaits decides whether this tick of a CPU profile looks at the blocked threads too.
func (s *sampler) planWaits() {
	const every = 50 * time.Millisecond
	slots := s.clock.slots - s.lastWait.slots
	span := time.Duration(slots) * s.clock.period
	if s.waitSlots = 0; s.wall || span < every {
		return
	}
	if mostlyWaited(s.used-s.lastWait.used, span) {
		s.waitSlots = slots
	}
	s.lastWait.slots, s.lastWait.used = s.clock.slots, s.used
}

func mostlyWaited(cpu, elapsed time.Duration) bool { return cpu < elapsed/10 }

// step samples threads of the tick under way, up to the first that is stopped. It reports whether there are more.
func (s *sampler) step() bool {
	for asked := s.cost.asked; len(s.queue) > 0 && s.cost.asked == asked; {
		t := s.queue[len(s.queue)-1]
		switch s.queue = s.queue[:len(s.queue)-1]; {
		case t.gone:
		case s.wall:
			s.sampleWall(t, s.tally, peekFirst, s.slots)
		default:
			if t.isHot {
				s.sampleCPU(t)
			}
			if s.waitSlots > 0 && !t.gone {
				s.sampleWall(t, s.waits, onlyBlocked, s.waitSlots)
			}
		}
	}
	return len(s.queue) > 0
}

// selects reports whether a thread passes the --thread filter. Threads name themselves at any time, but mostly at once.
func (s *sampler) selects(t *sampled) bool {
	const stale = 250 * time.Millisecond
	if s.now.Sub(t.statusAt) > stale || t.seen.Running < 2*s.clock.period && t.lastRan.After(t.statusAt) {
		t.readStatus(s, s.now)
	}
	return t.wanted
}

// read captures a thread into s.reading.
func (s *sampler) read(t *sampled, how approach) (err error) {
	w := t.of
	if w.live == nil {
		w.live, err = s.openLive(w.process)
	}
	if err == nil {
		err = w.live.read(&t.thread, how, s.stop, &s.reading)
	}
	const persistent = 5
	if t.misses++; !errors.Is(err, ptrace.ErrNoStop) {
		t.misses = 0
	}
	switch {
	case t.misses > 0 && t.misses < persistent: // it went into an uninterruptible wait just then
	case err == nil, errors.Is(err, errUnwanted), errors.Is(err, errStale), errors.Is(err, ptrace.ErrGone), errors.Is(err, ptrace.ErrDying):
	case s.unread.has(t.TID): // only its first cause is kept, and finding one takes long
	default:
		s.unread.note(w.pid, t.TID, err)
	}
	return err
}

func (s *sampler) count(into *tally, sample int, slots int64) {
	into.add(sample, s.now.Sub(s.tally.profile.Start), slots, slots*int64(s.clock.period))
}
