package report

import (
	"fmt"
	"io"

	"github.com/fpstack/fpstack/internal/report/calls"
	"github.com/fpstack/fpstack/internal/report/flame"
	"github.com/fpstack/fpstack/internal/report/folded"
	"github.com/fpstack/fpstack/internal/report/pprof"
	"github.com/fpstack/fpstack/internal/stack"
)

// Options say how to write a profile. The zero value gives the default text report.
type Options struct {
	Format Format
	Color  bool
	Width  int // of the terminal; 0 cuts no line

	// Lines, Threads, Processes and States keep apart the stacks that differ in them.
	Lines, Threads, Processes, States bool

	FullNames bool // show parameters and template arguments
	Invert    bool // start from the innermost frames
	// MinPercent hides what is smaller from the text report; nil hides what it takes to fit a screen.
	MinPercent *float64

	Filter Filter
	// List makes the text report the source of the functions of this name, or else of those that it matches as a pattern.
	List string
	// Sysroot is where List finds the target's files, if not in our own tree.
	Sysroot string
}

// WriteProfile writes p in the format that o names.
func WriteProfile(w io.Writer, p *stack.Profile, o Options) error {
	if o.Format == Text || o.Format == "" {
		return writeText(w, p, o)
	}
	p = o.Filter.Apply(p)
	switch o.Format {
	case Folded:
		return folded.Write(w, calls.Flatten(p, o.split()))
	case Pprof:
		return pprof.Write(w, p)
	case HTML:
		return flame.HTML(w, p, flame.Options{Options: o.split(), Invert: o.Invert})
	case SVG:
		return flame.SVG(w, orWaits(p), flame.Options{Options: o.split(), Invert: o.Invert})
	case JSON:
		return writeJSON(w, p, o)
	case Speedscope:
		return writeSpeedscope(w, orWaits(p), o)
	}
	return fmt.Errorf("unknown format %q: use %s", o.Format, FormatNames)
}

// orWaits is for a picture with room for one profile: if nothing ran, it shows where the threads waited.
func orWaits(p *stack.Profile) *stack.Profile {
	if len(p.Samples) > 0 || p.Waits == nil {
		return p
	}
	waits := *p.Waits
	waits.Title, waits.Notes, waits.Incidents = p.Title, p.Notes, p.Incidents
	return &waits
}

func (o Options) split() calls.Options {
	return calls.Options{Lines: o.Lines, Threads: o.Threads, Processes: o.Processes, States: o.States, FullNames: o.FullNames}
}
