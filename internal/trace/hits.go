package trace

import (
	"cmp"
	"errors"
	"math"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/fpstack/fpstack/internal/follow"
	"github.com/fpstack/fpstack/internal/jobs"
	"github.com/fpstack/fpstack/internal/lang"
	"github.com/fpstack/fpstack/internal/notes"
	"github.com/fpstack/fpstack/internal/probe"
	"github.com/fpstack/fpstack/internal/probe/engine"
	"github.com/fpstack/fpstack/internal/probe/helper"
	"github.com/fpstack/fpstack/internal/profile"
	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/internal/target"
	"github.com/fpstack/fpstack/internal/tracee"
	"github.com/fpstack/fpstack/ptrace"
	"github.com/fpstack/fpstack/unwind"
)

// A tracer takes a stack at each hit that the engine reports.
type tracer struct {
	session *target.Session
	streams streams
	options *Options
	front   *helper.Front
	job     *jobs.Job
	command int // the PID of the launched command, or 0

	processes map[int]*traced
	comms     comms
	profile   *profile.Builder
	leaves    map[string]*lang.Site // frames that stand for the points which are no functions
	reading   target.Reading
	values    []probe.Value
	frames    []lang.Frame

	hits, whole, filtered, unsummed int
	byPlace                         map[string]int
	notes                           notes.Lines
}

// A traced is a program that has had a hit.
type traced struct {
	live    *target.Live
	threads map[int]*target.Thread
	stale   bool // its modules have changed
	exits   int
}

func newTracer(front *helper.Front, options *Options) *tracer {
	t := &tracer{
		session: target.NewSession(options.Target), options: options, front: front,
		processes: map[int]*traced{}, comms: comms{}, leaves: map[string]*lang.Site{}, byPlace: map[string]int{},
	}
	blank := stack.Profile{Mode: "trace", Metrics: []stack.Metric{{Name: "hits", Unit: "count"}}, Start: time.Now()}
	if name := options.Sum; name != "" {
		unit := "count"
		if strings.Contains(name, "size") || strings.Contains(name, "len") || strings.Contains(name, "byte") {
			unit = "bytes"
		}
		blank.Metrics, blank.Shown = append(blank.Metrics, stack.Metric{Name: name, Unit: unit}), 1
	}
	t.profile = profile.New(t.session.Names, blank, options.Timeline)
	t.startStreams()
	return t
}

func (t *tracer) elapsed() time.Duration { return time.Since(t.profile.Profile.Start) }

func (t *tracer) enough() bool { return t.options.Most > 0 && t.hits >= t.options.Most }

// Armed implements [engine.Observer].
func (t *tracer) Armed() {
	t.profile.Profile.Start = time.Now()
	if t.command == 0 {
		t.say("tracing " + t.profile.Profile.Title + "; Ctrl-C ends it")
	}
}

// Resumed implements [engine.Observer].
func (t *tracer) Resumed() bool {
	t.streamHits()
	overdue := t.options.Duration > 0 && t.elapsed() >= t.options.Duration
	return !t.enough() && !overdue && t.job.Ending() == 0 && !t.front.Gone() && !t.streams.events.failed.Load()
}

// Signalled implements [engine.Observer].
func (t *tracer) Signalled(pid, tid int, signal unix.Signal) {
	t.job.Saw(signal)
	if pid == t.command && jobs.Stops(signal) && tracee.Sender(tid) == pid && follow.DispositionOf(tid, signal) == follow.Stops && t.front.Follows(signal) {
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
func (t *tracer) Execed(pid int) { t.drop(pid) }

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
		p.exits++
		if p.exits%tidyEvery == 0 {
			_, _ = p.live.Process.Threads() // which closes the files of those that are gone
		}
	}
}

// Warn implements [engine.Observer].
func (t *tracer) Warn(line string) {
	if !t.say(line) {
		t.notes.Add(line)
	}
}

func (t *tracer) drop(pid int) {
	if p := t.processes[pid]; p != nil {
		t.notes.Add(p.live.Program.Finish()...)
		_ = p.live.Process.Close()
		delete(t.processes, pid)
	}
}

// Hit implements [engine.Observer].
func (t *tracer) Hit(hit *engine.Hit) {
	if t.enough() {
		return
	}
	now := time.Now()
	t.values = hit.Point.Values(&hit.Moment, t.values[:0])
	who := probe.Who{PID: hit.PID, TID: hit.TID}
	who.Thread = t.comms.read(hit.TID)
	who.Command = who.Thread
	if hit.TID != hit.PID {
		who.Command = t.comms.read(hit.PID)
	}
	runtimeName := t.runtimeName(hit)
	if commands := t.options.Commands; !t.session.Options.Wants(who.TID, who.Thread, runtimeName) ||
		commands != nil && !commands(who.Command) || !hit.Point.Probe.Passes(&who, t.values) {
		t.filtered++
		return
	}
	who.Thread = cmp.Or(runtimeName, who.Thread)
	r := &t.reading
	p, th, err := t.threadOf(hit)
	if err == nil {
		err = p.live.Read(th, target.StopFirst, readStopped, r)
	}
	if err != nil {
		if !errors.Is(err, ptrace.ErrGone) {
			t.notes.Add("some hits have no stack: " + err.Error())
		}
		*r = target.Reading{Frames: []lang.Frame{{}}, End: unwind.End{Reason: unwind.NotCopied}}
	}
	if hit.AfterCall && len(r.Frames) > 0 {
		r.Frames[0].Exact = false
	}
	t.hits++
	t.byPlace[hit.Point.Name]++
	if r.End.Reason == unwind.Root {
		t.whole++
	}
	if t.options.Event != nil {
		t.keepEvent(hit.Point, &who, now)
	} else {
		t.addUp(hit.Point, &who, now)
	}
}

// readStopped is the Stopper of a thread that is at a probe.
func readStopped(t *ptrace.Thread, c *ptrace.Capture) error {
	c.Prepare()
	return t.ReadStopped(c)
}

func (t *tracer) runtimeName(hit *engine.Hit) string {
	p, _, err := t.threadOf(hit)
	if err != nil {
		return ""
	}
	return p.live.Program.ThreadName(hit.TID)
}

func (t *tracer) threadOf(hit *engine.Hit) (*traced, *target.Thread, error) {
	p := t.processes[hit.PID]
	if p == nil {
		l, err := t.session.Open(hit.PID)
		if err != nil {
			return nil, nil, err
		}
		p = &traced{live: l, threads: map[int]*target.Thread{}}
		t.processes[hit.PID] = p
	}
	if p.stale {
		p.stale = false
		p.live.Remap()
	}
	if p.threads[hit.TID] == nil {
		p.threads[hit.TID] = &target.Thread{Handle: p.live.Process.Thread(hit.TID)}
	}
	return p, p.threads[hit.TID], nil
}

func (t *tracer) addUp(point *probe.Point, who *probe.Who, now time.Time) {
	r := &t.reading
	if kind := point.Probe.Kind; kind != probe.Function && kind != probe.Address {
		if t.leaves[point.Name] == nil {
			t.leaves[point.Name] = &lang.Site{Calls: []stack.Frame{{Function: point.Name, Lang: stack.Native}}}
		}
		t.frames = append(append(t.frames[:0], lang.Frame{Site: t.leaves[point.Name]}), r.Frames...)
		r.Frames = t.frames
	}
	sample := t.profile.Sample(stack.Task{PID: who.PID, TID: who.TID, Command: who.Command, Thread: who.Thread}, "", r.Frames, r.End.Reason)
	values := []int64{1, 0}[:len(t.profile.Profile.Metrics)]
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
	t.profile.Add(sample, now.Sub(t.profile.Profile.Start), values...)
}
