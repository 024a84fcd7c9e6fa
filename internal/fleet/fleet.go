// Package fleet gives profiles to the stores that fleets already have: it pushes
// them to Pyroscope, and serves them as a Go program does.
package fleet

import "github.com/fpstack/fpstack/internal/stack"

// Public returns what of a profile may leave the machine: its stacks, with no title, note or
// process. Those may hold a command's arguments, and a store would make a series of each PID.
func Public(p *stack.Profile) *stack.Profile {
	// The last metric is the time, which a Go program's profile shows too.
	public := &stack.Profile{Mode: p.Mode, Metrics: p.Metrics, Shown: len(p.Metrics) - 1, Period: p.Period, Start: p.Start, Duration: p.Duration}
	for _, s := range p.Samples {
		public.Samples = append(public.Samples, stack.Sample{Stack: s.Stack, Values: s.Values})
	}
	return public
}
