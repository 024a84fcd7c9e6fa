package session

import (
	"errors"
	"math"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/fpstack/fpstack/internal/access"
	"github.com/fpstack/fpstack/internal/follow"
	"github.com/fpstack/fpstack/internal/jobs"
	"github.com/fpstack/fpstack/internal/lang"
	"github.com/fpstack/fpstack/internal/probe"
	"github.com/fpstack/fpstack/internal/probe/engine"
	"github.com/fpstack/fpstack/internal/probe/helper"
	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/ptrace"
	"github.com/fpstack/fpstack/unwind"
)

// A tracer takes a stack at each hit that the engine reports.
type tracer struct {
	*session
	streams
	options *TraceOptions
	front   *helper.Front
	job     *jobs.Job
	command int // the PID of the launched command, or 0
	hazards access.Hazards

	processes map[int]*traced
	comms     comms
	tally     *tally
	leaves    map[string]*lang.Site // frames that stand for the places which are no functions
	reading   reading
	values    []probe.Value
	frames    []lang.Frame

	hits, whole, filtered, unsummed int
	byPlace                         map[string]int
	notes                           lines
}

// A traced is a program that has had a hit.
type traced struct {
	*live
	threads map[int]*thread
	stale   bool // its modules have changed
	exits   int
}

func newTracer(front *helper.Front, options *TraceOptions) *tracer {
	t := &tracer{
		session: newSession(options.Options), options: options, front: front,
		processes: map[int]*traced{}, comms: comms{}, leaves: map[string]*lang.Site{}, byPlace: map[string]int{},
	}
	t.Stop = StopAuto
	profile := stack.Profile{Mode: "trace", Metrics: []stack.Metric{{Name: "hits", Unit: "count"}}, Start: time.Now()}
	if name := options.Sum; name != "" {
		unit := "count"
		if strings.Contains(name, "size") || strings.Contains(name, "len") || strings.Contains(name, "byte") {
			unit = "bytes"
		}
		profile.Metrics, profile.Shown = append(profile.Metrics, stack.Metric{Name: name, Unit: unit}), 1
	}
	t.tally = newTally(t.names, profile, options.Timeline)
	t.startStreams()
	return t
}

func (t *tracer) elapsed() time.Duration { return time.Since(t.tally.profile.Start) }

func (t *tracer) enough() bool { return t.options.Most > 0 && t.hits >= t.options.Most }

// Armed implements [engine.Observer].
func (t *tracer) Armed() {
	if t.tally.profile.Start = time.Now(); t.command == 0 {
		t.say("tracing " + t.tally.profile.Title + "; Ctrl-C ends it")
	}
}

// Resumed implements [engine.Observer].
func (t *tracer) Resumed() bool {
	t.streamHits()
	overdue := t.options.Duration > 0 && t.elapsed() >= t.options.Duration
	return !t.enough() && !overdue && t.job.Ending() == 0 && !t.front.Gone() && !t.events.failed.Load()
}

// Signalled implements [engine.Observer].
func (t *tracer) Signalled(pid, tid int, signal unix.Signal) {
	t.job.Saw(signal)
	if pid == t.command && jobs.Stops(signal) && sentBy(tid) == pid && follow.DispositionOf(tid, signal) == follow.Stops && t.front.Follows(signal) {
		t.front.Suspend()
	}
}

// Remapped implements [engine.Observer].
func (t *tracer) Remapped(pid int) {
	if p := t.processes[pid]; p != nil {
		p.stale = true
	}
}

// Execed implements [engine.Observer].
func (t *tracer) Execed(pid int) {
	t.drop(pid)
	if hazard := t.hazards.Of(pid); hazard != "" {
		t.Warn(hazard)
	}
}

// Exited implements [engine.Observer].
func (t *tracer) Exited(pid, tid int, last bool) {
	const tidyEvery = 64
	t.comms.forget(tid)
	if last {
		t.comms.forget(pid)
	}
	switch p := t.processes[pid]; {
	case p == nil:
	case last:
		t.drop(pid)
	case p.threads[tid] != nil:
		delete(p.threads, tid)
		if p.exits++; p.exits%tidyEvery == 0 {
			_, _ = p.process.Threads() // which closes the files of those that are gone
		}
	}
}

// Warn implements [engine.Observer].
func (t *tracer) Warn(line string) {
	if !t.say(line) {
		t.notes.add(line)
	}
}

func (t *tracer) drop(pid int) {
	if p := t.processes[pid]; p != nil {
		p.finishRuntimes()
		t.notes.add(p.warnings...)
		t.notes.add(p.Space.Warnings()...)
		_ = p.process.Close()
		delete(t.processes, pid)
	}
}

// Hit implements [engine.Observer].
func (t *tracer) Hit(hit *engine.Hit) {
	if t.enough() {
		return
	}
	now := time.Now()
	t.values = hit.Place.Values(&hit.Moment, t.values[:0])
	who := probe.Who{PID: hit.PID, TID: hit.TID}
	who.Thread = t.comms.read(hit.TID)
	if who.Command = who.Thread; hit.TID != hit.PID {
		who.Command = t.comms.read(hit.PID)
	}
	if commands := t.options.Commands; !wanted(t.Thread, who.TID, who.Thread) ||
		commands != nil && !commands(who.Command) || !hit.Place.Probe.Passes(&who, t.values) {
		t.filtered++
		return
	}
	r := &t.reading
	p, th, err := t.threadOf(hit)
	if err == nil {
		err = p.read(th, stopFirst, readStopped, r)
	}
	if err != nil {
		if !errors.Is(err, ptrace.ErrGone) {
			t.notes.add("some hits have no stack: " + err.Error())
		}
		*r = reading{frames: []lang.Frame{{}}, end: unwind.End{Reason: unwind.NotCopied}}
	}
	if hit.AfterCall && len(r.frames) > 0 {
		r.frames[0].Exact = false
	}
	t.hits++
	t.byPlace[hit.Place.Name]++
	if r.end.Reason == unwind.Root {
		t.whole++
	}
	if t.options.Event != nil {
		t.keepEvent(hit.Place, &who, now)
	} else {
		t.addUp(hit.Place, &who, now)
	}
}

// readStopped is the stopper of a thread that is at a probe.
func readStopped(t *ptrace.Thread, c *ptrace.Capture) error {
	c.Prepare()
	return t.ReadStopped(c)
}

func (t *tracer) threadOf(hit *engine.Hit) (*traced, *thread, error) {
	p := t.processes[hit.PID]
	if p == nil {
		l, err := t.open(hit.PID)
		if err != nil {
			return nil, nil, err
		}
		p = &traced{live: l, threads: map[int]*thread{}}
		t.processes[hit.PID] = p
	}
	if p.stale {
		p.stale = false
		p.remap()
	}
	if p.threads[hit.TID] == nil {
		p.threads[hit.TID] = &thread{Thread: p.process.Thread(hit.TID)}
	}
	return p, p.threads[hit.TID], nil
}

func (t *tracer) addUp(place *probe.Place, who *probe.Who, now time.Time) {
	r := &t.reading
	if kind := place.Probe.Kind; kind != probe.Function && kind != probe.Address {
		if t.leaves[place.Name] == nil {
			t.leaves[place.Name] = &lang.Site{Calls: []stack.Frame{{Function: place.Name, Lang: stack.Native}}}
		}
		t.frames = append(append(t.frames[:0], lang.Frame{Site: t.leaves[place.Name]}), r.frames...)
		r.frames = t.frames
	}
	sample := t.tally.sample(stack.Task(*who), "", r)
	values := []int64{1, 0}[:len(t.tally.profile.Metrics)]
	if i := slices.IndexFunc(t.values, func(v probe.Value) bool { return v.Name == t.options.Sum }); i >= 0 {
		// A failed request for all the memory there is must not drown the rest, or overflow the sum.
		const largest = 1 << 47
		v := t.values[i]
		if v.Format == probe.Float {
			v.Bits = uint64(int64(math.Round(math.Float64frombits(v.Bits))))
		}
		if v.Format == probe.Unreadable || v.Bits > largest {
			t.unsummed++
		} else {
			values[1] = int64(v.Bits)
		}
	}
	t.tally.add(sample, now.Sub(t.tally.profile.Start), values...)
}
