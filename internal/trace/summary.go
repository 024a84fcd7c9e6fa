package trace

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/fpstack/fpstack/internal/notes"
	"github.com/fpstack/fpstack/internal/probe/engine"
	"github.com/fpstack/fpstack/internal/stack"
)

// Finish implements [Collector].
func (c *counter) Finish(outcome *engine.Outcome) (_ *stack.Profile, err error) {
	if c.events != nil {
		err = c.events.end()
	}
	p := c.profile.Finish()
	c.filtered += outcome.Filtered
	lines := append(c.latencies(), c.summary(p.Duration))
	if c.unreturned > 0 {
		lines = append(lines, notes.Count(c.unreturned, "call")+" not seen to return: left by an exception, longjmp or exit, or still under way")
	}
	if c.unsummed > 0 {
		lines = append(lines, fmt.Sprintf("%s added nothing to the sum, since %s was negative, huge or unreadable", notes.Count(c.unsummed, "hit"), c.options.Sum))
	}
	if c.events != nil && c.events.dropped > 0 {
		lines = append(lines, notes.Count(c.events.dropped, "event")+" not written, since nothing was reading them")
	}
	p.Notes = append(lines, p.Notes...)
	return p, err
}

// busiest returns the names of the points, those with the most hits first.
func (c *counter) busiest() []string {
	return slices.SortedFunc(maps.Keys(c.byPoint), func(a, b string) int { return cmp.Or(c.byPoint[b].hits-c.byPoint[a].hits, cmp.Compare(a, b)) })
}

func (c *counter) summary(elapsed time.Duration) string {
	line := fmt.Sprintf("%s in %v", notes.Count(c.hits, "hit"), notes.Brief(elapsed))
	if names := c.busiest(); len(names) > 1 {
		for i, name := range names {
			names[i] = fmt.Sprintf("%s %d", name, c.byPoint[name].hits)
		}
		line += " (" + firstFew(names) + ")"
	}
	if c.filtered > 0 {
		line += fmt.Sprintf("; %d more filtered out", c.filtered)
	}
	if c.hits > 0 {
		line += fmt.Sprintf("; %.4g%% whole stacks", math.Floor(1000*float64(c.whole)/float64(c.hits))/10)
	}
	return line
}

func firstFew(places []string) string {
	const shown = 4
	if len(places) > shown {
		places = append(slices.Clone(places[:shown]), fmt.Sprintf("%d more places", len(places)-shown))
	}
	return strings.Join(places, ", ")
}

// costs says what the probes have cost the target, and what it has risked.
func costs(o *engine.Outcome) (lines []string) {
	for _, f := range o.Fallbacks {
		lines = append(lines, fmt.Sprintf("a breakpoint was used for %s, since %s", firstFew(f.Names), f.Reason))
	}
	for _, f := range o.Refused {
		lines = append(lines, fmt.Sprintf("not probed: %s, since %s", firstFew(f.Names), f.Reason))
	}
	if len(o.Refused) > 0 {
		lines = append(lines, engine.ErrNeedsBreakpoint.Error())
	}
	line := "cost to the target: " + notes.Count(o.Stops, "stop")
	if o.CallStops > 0 {
		line += fmt.Sprintf(" (%d at system calls)", o.CallStops)
	}
	line += fmt.Sprintf(", its threads paused %v in all, %v a stop", notes.Brief(o.Held), notes.Brief(o.Held/time.Duration(max(o.Stops, 1))))
	if o.Patched > 0 {
		line += fmt.Sprintf("; %s in the process, with %s for fpstack", notes.Count(o.Patched, "probe"), notes.Count(o.Waits, "wait"))
	}
	if o.Hardware+o.Software > 0 {
		line += fmt.Sprintf("; breakpoints: %d hardware, %d software", o.Hardware, o.Software)
	}
	lines = append(lines, line)
	if o.Repaired > 0 {
		lines = append(lines, notes.Count(o.Repaired, "system call")+" interrupted and restarted")
	}
	if o.Disturbed > 0 {
		lines = append(lines, notes.Count(o.Disturbed, "system call")+" may have been disturbed by a stop (a short read or write, or EINTR)")
	}
	return lines
}

// Path puts the innermost calls of a stack on one line: "malloc ← grow (list.c:12) ← main (main.c:5)".
func Path(frames []stack.Frame) string {
	const shown = 5
	var calls []string
	for i, f := range frames[:min(len(frames), shown)] {
		call := f.Label()
		if i > 0 && f.Line > 0 {
			call += fmt.Sprintf(" (%s:%d)", f.File[strings.LastIndexByte(f.File, '/')+1:], f.Line)
		}
		calls = append(calls, call)
		if f.Function == "main" {
			break
		}
	}
	return strings.Join(calls, " ← ")
}

// FramesOf returns the calls of a profile's sample, innermost first.
func FramesOf(sample *stack.Sample) (frames []stack.Frame) {
	for _, location := range sample.Stack {
		frames = append(frames, location.Frames...)
	}
	return frames
}
