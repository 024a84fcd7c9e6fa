package report

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/fpstack/fpstack/internal/report/calls"
	"github.com/fpstack/fpstack/internal/stack"
)

// A Filter chooses stacks as pprof's options of the same names do. A pattern
// matches a stack if it matches the name, source file or module of any frame.
type Filter struct {
	Focus  *regexp.Regexp // keep only the stacks that match
	Ignore *regexp.Regexp // drop the stacks that match
}

// Apply returns what the filter keeps of p, with a note that says how much that is. It leaves p as it is.
func (f Filter) Apply(p *stack.Profile) *stack.Profile {
	if p == nil || f == (Filter{}) {
		return p
	}
	focused, ignored := matcher(f.Focus), matcher(f.Ignore)
	out := keepSamples(p, func(s *stack.Sample) bool {
		return (f.Focus == nil || slices.ContainsFunc(s.Stack, focused)) && (f.Ignore == nil || !slices.ContainsFunc(s.Stack, ignored))
	})
	out.Waits = f.Apply(p.Waits)
	if whole := totalOf(p).Value; whole > 0 {
		out.Notes = slices.Concat([]string{fmt.Sprintf("%s keeps %.2f%% of the profile", f, calls.Percent(totalOf(out).Value, whole))}, p.Notes)
	}
	return out
}

// String gives the filter as flags.
func (f Filter) String() string {
	var flags []string
	if f.Focus != nil {
		flags = append(flags, "--focus "+f.Focus.String())
	}
	if f.Ignore != nil {
		flags = append(flags, "--ignore "+f.Ignore.String())
	}
	return strings.Join(flags, " ")
}

func matcher(pattern *regexp.Regexp) func(*stack.Location) bool {
	matches := func(text string) bool { return text != "" && pattern.MatchString(text) }
	known := map[*stack.Location]bool{}
	return func(l *stack.Location) bool {
		matched, seen := known[l]
		if !seen {
			matched = l.Module != nil && matches(l.Module.Path) || slices.ContainsFunc(l.Frames, func(f stack.Frame) bool {
				return matches(f.Label()) || matches(f.File) || matches(f.Module)
			})
			known[l] = matched
		}
		return matched
	}
}

// keepSamples copies p with some of its samples, and their part of the timeline.
func keepSamples(p *stack.Profile, keep func(*stack.Sample) bool) *stack.Profile {
	out := *p
	out.Samples, out.Timeline = nil, nil
	moved := make([]int, len(p.Samples))
	for i := range p.Samples {
		moved[i] = -1
		if keep(&p.Samples[i]) {
			moved[i] = len(out.Samples)
			out.Samples = append(out.Samples, p.Samples[i])
		}
	}
	for _, tick := range p.Timeline {
		tick.Sample = moved[tick.Sample]
		if tick.Sample >= 0 {
			out.Timeline = append(out.Timeline, tick)
		}
	}
	return &out
}

func totalOf(p *stack.Profile) (total calls.Weight) {
	for _, s := range p.Samples {
		value := s.Values[p.Shown]
		total.Add(calls.Weight{Value: max(value, 0), Base: max(-value, 0)})
	}
	return total
}
