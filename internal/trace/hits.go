package trace

import (
	"math"
	"slices"
	"strings"
	"time"

	"github.com/fpstack/fpstack/internal/lang"
	"github.com/fpstack/fpstack/internal/probe"
	"github.com/fpstack/fpstack/internal/probe/engine"
	"github.com/fpstack/fpstack/internal/profile"
	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/unwind"
)

// A counter is the [Collector] of the trace command. It adds hits up by stack, or streams them.
type counter struct {
	reader  *Reader
	options *Options
	profile *profile.Builder
	events  *events // nil unless they were asked for

	leaves map[string]*lang.Site // frames that stand for the points which are no functions
	frames []lang.Frame
	spare  []*call
	last   struct {
		task   stack.Task
		frames []lang.Frame
		end    unwind.Reason
		sample int
	}

	hits, whole, filtered, unsummed, unreturned int
	byPoint                                     map[string]*tally
}

// A tally is the hits of the points that have one name.
type tally struct {
	hits      int
	durations *durations // nil unless they are timed
}

// A call is a hit, from when it is seen until it is counted.
type call struct {
	point  *probe.Point
	who    probe.Who
	thread string // as it is shown
	time   time.Time
	values []probe.Value

	end    unwind.Reason
	whole  bool         // the stack reaches its root, with no call missing
	sample int          // in the profile
	frames []lang.Frame // or else for an event
}

// Start implements [Collector].
func (c *counter) Start(r *Reader, title string) *stack.Profile {
	blank := stack.Profile{Title: title, Mode: "trace", Metrics: []stack.Metric{{Name: "hits", Unit: "count"}}, Start: time.Now()}
	if name := c.options.Sum; name != "" {
		unit := "count"
		if slices.ContainsFunc(c.options.Probes, func(p *probe.Probe) bool { return p.IsDuration(name) }) {
			unit = "nanoseconds"
		} else if strings.Contains(name, "size") || strings.Contains(name, "len") || strings.Contains(name, "byte") {
			unit = "bytes"
		}
		blank.Metrics, blank.Shown = append(blank.Metrics, stack.Metric{Name: name, Unit: unit}), 1
	}
	c.reader, c.profile = r, profile.New(r.Session.Names, blank, c.options.Timeline)
	c.leaves, c.byPoint = map[string]*lang.Site{}, map[string]*tally{}
	if c.options.Event != nil {
		c.events = startEvents(r.Session.Names, c.options.Event)
	}
	return &c.profile.Profile
}

func (c *counter) enough() bool { return c.options.Most > 0 && c.hits >= c.options.Most }

// Tick implements [Collector].
func (c *counter) Tick() bool { return (c.events == nil || c.events.flush()) && !c.enough() }

// Execed implements [Collector].
func (c *counter) Execed(int) {}

// Exited implements [Collector].
func (c *counter) Exited(int) {}

// Hit implements [Collector]. Where the filter needs the return, the stack is taken then, and only if it passes.
func (c *counter) Hit(hit *engine.Hit) {
	if c.enough() {
		return
	}
	p, returns := hit.Point.Probe, hit.Point.Returns()
	late := returns && p.FiltersReturns()
	the, _ := hit.Call.(*call)
	if hit.Leaving {
		c.leave(hit, the, late)
		return
	}
	thread := c.reader.name(hit)
	the = c.newCall()
	the.point, the.who, the.thread, the.time = hit.Point, thread.who, thread.shown, hit.Time
	the.values = hit.Point.Values(&hit.Moment, the.values[:0])
	switch {
	case !thread.wanted || !late && !p.Passes(&the.who, the.values):
		c.filtered++
	case late:
		hit.Call = the
		return
	case returns:
		c.takeStack(hit, the)
		hit.Call = the
		return
	default:
		c.takeStack(hit, the)
		c.count(the, &hit.Moment)
	}
	c.spare = append(c.spare, the)
}

func (c *counter) leave(hit *engine.Hit, the *call, late bool) {
	c.spare = append(c.spare, the)
	if hit.Returned {
		hit.Point.Complete(&hit.Moment, the.values)
	} else {
		c.unreturned++
	}
	switch {
	case !late:
		c.count(the, &hit.Moment)
	case !hit.Returned:
	case hit.Point.Probe.Passes(&the.who, the.values):
		c.takeStack(hit, the)
		c.count(the, &hit.Moment)
	default:
		c.filtered++
	}
}

func (c *counter) newCall() *call {
	if len(c.spare) == 0 {
		return new(call)
	}
	the := c.spare[len(c.spare)-1]
	c.spare = c.spare[:len(c.spare)-1]
	return the
}

func (c *counter) takeStack(hit *engine.Hit, the *call) {
	r := c.reader.Stack(hit)
	the.end = r.End.Reason
	the.whole = the.end == unwind.Root && !slices.ContainsFunc(r.Frames, isUnproved)
	if c.events != nil {
		the.frames = slices.Clone(r.Frames)
		return
	}
	frames, name := r.Frames, the.point.Name
	if kind := the.point.Probe.Kind; kind != probe.Function && kind != probe.Address {
		if c.leaves[name] == nil {
			c.leaves[name] = &lang.Site{Calls: []stack.Frame{{Function: name, Lang: stack.Native}}}
		}
		c.frames = append(append(c.frames[:0], lang.Frame{Site: c.leaves[name]}), frames...)
		frames = c.frames
	}
	the.sample = c.sampleOf(stack.Task{PID: the.who.PID, TID: the.who.TID, Command: the.who.Command, Thread: the.thread}, frames, the.end)
}

func isUnproved(f lang.Frame) bool {
	return f.Site != nil && len(f.Site.Calls) > 0 && f.Site.Calls[0].Function == stack.Unknown
}

// sampleOf spares a hit in a loop the search for its sample.
func (c *counter) sampleOf(task stack.Task, frames []lang.Frame, end unwind.Reason) int {
	last := &c.last
	same := len(frames) == len(last.frames) && end == last.end && task.PID == last.task.PID && task.TID == last.task.TID &&
		task.Thread == last.task.Thread && task.Command == last.task.Command
	for i := 0; same && i < len(frames); i++ {
		f, g := &frames[i], &last.frames[i]
		same = f.PC == g.PC && f.Exact == g.Exact && f.Via == g.Via && f.Image == g.Image && f.Site == g.Site
	}
	if !same {
		last.task, last.frames, last.end = task, append(last.frames[:0], frames...), end
		last.sample = c.profile.Sample(task, "", frames, end)
	}
	return last.sample
}

// count is for a hit that has passed, and has its stack and all its values.
func (c *counter) count(the *call, last *probe.Moment) {
	t := c.byPoint[the.point.Name]
	if t == nil {
		t = &tally{}
		c.byPoint[the.point.Name] = t
	}
	t.hits++
	c.hits++
	if the.whole {
		c.whole++
	}
	elapsed := max(the.time.Sub(c.profile.Profile.Start), 0)
	if last.Returned && the.point.Probe.Timed() {
		c.time(t, the, last.Duration)
	}
	if c.events != nil {
		c.events.keep(the, elapsed, last)
		return
	}
	values := [2]int64{1, c.weight(the.values)}
	c.profile.Add(the.sample, elapsed, values[:len(c.profile.Profile.Metrics)]...)
}

// weight returns the value that is summed, if the hit has it.
func (c *counter) weight(values []probe.Value) int64 {
	// A failed request for all the memory there is must not drown the rest, or overflow the sum.
	const largest = 1 << 47
	i := slices.IndexFunc(values, func(v probe.Value) bool { return v.Name == c.options.Sum })
	if i < 0 {
		return 0
	}
	v := values[i]
	if v.Format == probe.Float {
		v.Bits = uint64(int64(math.Round(math.Float64frombits(v.Bits))))
	}
	if v.Format == probe.Unreadable || v.Bits > largest {
		c.unsummed++
		return 0
	}
	return int64(v.Bits)
}
