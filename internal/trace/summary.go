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

// finish lets go of the processes, and returns the profile with its notes.
func (t *tracer) finish(outcome *engine.Outcome, elapsed time.Duration) *stack.Profile {
	for pid := range t.processes {
		t.drop(pid)
	}
	p := t.profile.Finish()
	p.Duration = elapsed
	lines := []string{t.summary(elapsed), t.price(outcome)}
	if t.unsummed > 0 {
		lines = append(lines, fmt.Sprintf("%s added nothing to the sum, since %s was negative, huge or unreadable", notes.Count(t.unsummed, "hit"), t.options.Sum))
	}
	if t.streams.events.dropped > 0 {
		lines = append(lines, fmt.Sprintf("%s not written, since nothing was reading them", notes.Count(t.streams.events.dropped, "event")))
	}
	if outcome.Repaired > 0 {
		lines = append(lines, fmt.Sprintf("%s interrupted and restarted or finished", notes.Count(outcome.Repaired, "system call")))
	}
	if outcome.Disturbed > 0 {
		lines = append(lines, fmt.Sprintf("%s may have been disturbed by a stop (a short read or write, or EINTR)", notes.Count(outcome.Disturbed, "system call")))
	}
	t.notes.Add(t.session.Names.Warnings...)
	p.Notes = slices.Concat(lines, t.notes, p.Notes)
	return p
}

func (t *tracer) summary(elapsed time.Duration) string {
	const shown = 4
	line := fmt.Sprintf("%s in %v", notes.Count(t.hits, "hit"), notes.Brief(elapsed))
	if names := slices.Collect(maps.Keys(t.byPlace)); len(names) > 1 {
		slices.SortFunc(names, func(a, b string) int { return cmp.Or(t.byPlace[b]-t.byPlace[a], cmp.Compare(a, b)) })
		var parts []string
		for _, name := range names[:min(len(names), shown)] {
			parts = append(parts, fmt.Sprintf("%s %d", name, t.byPlace[name]))
		}
		if len(names) > shown {
			parts = append(parts, fmt.Sprintf("%d more places", len(names)-shown))
		}
		line += " (" + strings.Join(parts, ", ") + ")"
	}
	if t.filtered > 0 {
		line += fmt.Sprintf("; %d more filtered out", t.filtered)
	}
	if t.hits > 0 {
		line += fmt.Sprintf("; %.4g%% whole stacks", math.Floor(1000*float64(t.whole)/float64(t.hits))/10)
	}
	return line
}

// price says what the probes cost the target.
func (t *tracer) price(o *engine.Outcome) string {
	line := fmt.Sprintf("cost to the target: %s", notes.Count(o.Stops, "stop"))
	if o.CallStops > 0 {
		line += fmt.Sprintf(" (%d at system calls)", o.CallStops)
	}
	line += fmt.Sprintf(", its threads paused %v in all, %v a stop", notes.Brief(o.Held), notes.Brief(o.Held/time.Duration(max(o.Stops, 1))))
	if o.Hardware+o.Software > 0 {
		line += fmt.Sprintf("; breakpoints: %d hardware, %d software", o.Hardware, o.Software)
	}
	return line
}
