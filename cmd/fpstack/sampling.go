package main

import (
	"errors"
	"os"

	"github.com/spf13/pflag"

	"github.com/fpstack/fpstack/internal/record"
	"github.com/fpstack/fpstack/internal/report"
	"github.com/fpstack/fpstack/internal/report/dumpview"
	"github.com/fpstack/fpstack/internal/stack"
)

// samplingFlags are those of every command that samples.
type samplingFlags struct {
	record.Options
	target targetFlags
	stacks stackFlags
	mode   choice
	output outputFlags
	view   viewFlags
}

func (f *samplingFlags) register(flags *pflag.FlagSet) {
	f.target.register(flags)
	flags.IntVarP(&f.Sampling.Frequency, "frequency", "F", 99, "sample `HZ` times a second")
	(*duration)(&f.Duration).register(flags)
	f.mode.register(flags, "mode", "count time on a CPU, or all time, waiting too", "cpu", "wall")
	f.stacks.registerStop(flags)
	f.output.register(flags, report.FormatNames)
	f.view.register(flags)
}

func checkFrequency(hertz int) error {
	const highest = 100_000
	if hertz < 1 || hertz > highest {
		return usagef("-F takes 1 to %d samples a second", highest)
	}
	return nil
}

// A sampling is where the results of record or top go.
type sampling struct {
	view  report.Options
	out   *output
	dumps dumps
}

// prepare checks the flags and opens the outputs, so that neither can fail after sampling.
func (f *samplingFlags) prepare(stream *os.File) (s *sampling, err error) {
	if err := checkFrequency(f.Sampling.Frequency); err != nil {
		return nil, err
	}
	s = &sampling{dumps: dumps{view: dumpview.Options{Full: f.view.full, Internals: f.stacks.Internals}}}
	if f.Target, err = f.stacks.options(); err != nil {
		return nil, err
	}
	if s.view, err = f.view.options(); err != nil {
		return nil, err
	}
	if s.dumps.screen, err = (&outputFlags{color: f.output.color}).open(os.Stderr); err != nil {
		return nil, err
	}
	if s.out, err = f.output.open(stream); err != nil {
		return nil, err
	}
	f.Sampling.Wall, f.Sampling.Timeline = f.mode.String() == "wall", s.out.format.NeedsTimeline()
	f.Warn, f.Dumped = say, s.dumps.show
	return s, nil
}

// show writes a recording's profile, if it is wanted, and then its crash.
func (s *sampling) show(recording *record.Recording, withProfile bool) (err error) {
	noise := recording.DumpSaysAll() && s.out.isTextOnStream()
	if withProfile && !noise {
		err = s.out.writeProfile(recording.Profile, s.view)
	}
	if recording.Crash != nil {
		s.dumps.show(recording.Crash)
	}
	return errors.Join(err, s.dumps.save())
}

// dumps shows the dumps of a launched command as they come, and keeps them for --dump-output.
type dumps struct {
	screen, file *output
	view         dumpview.Options
	kept         []stack.Process
}

func (d *dumps) show(dump *stack.Dump) {
	_ = d.screen.writeDump(dump, d.view) // there is nowhere else to say that stderr failed
	if d.file != nil {
		d.kept = append(d.kept, dump.Processes...)
		_ = d.save() // now, in case whatever waits for the command loses patience; the last save reports
	}
}

func (d *dumps) save() error {
	if len(d.kept) == 0 {
		return nil
	}
	return d.file.writeDump(&stack.Dump{Schema: stack.Schema, Processes: d.kept}, d.view)
}
