package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"golang.org/x/term"

	"github.com/fpstack/fpstack/internal/jobs"
	"github.com/fpstack/fpstack/internal/report"
	"github.com/fpstack/fpstack/internal/report/dumpview"
	"github.com/fpstack/fpstack/internal/session"
	"github.com/fpstack/fpstack/internal/stack"
)

func init() { commands = append(commands, newRecord) }

// samplingFlags are those of every command that samples.
type samplingFlags struct {
	session.RecordOptions
	target targetFlags
	stacks stackFlags
	mode   choice
	output outputFlags
	view   viewFlags
}

func (f *samplingFlags) register(flags *pflag.FlagSet) {
	f.target.register(flags)
	flags.IntVarP(&f.Frequency, "frequency", "F", 99, "sample `HZ` times a second")
	flags.VarP((*duration)(&f.Duration), "duration", "d", "stop after this long, such as 10s or 2m")
	f.mode.register(flags, "mode", "count time on a CPU, or all time, waiting too", "cpu", "wall")
	f.output.register(flags, report.FormatNames)
	f.view.register(flags)
}

func (f *samplingFlags) options() (_ session.RecordOptions, err error) {
	const highest = 100_000
	if f.Frequency < 1 || f.Frequency > highest {
		return f.RecordOptions, usagef("-F takes 1 to %d samples a second", highest)
	}
	f.Wall = f.mode.String() == "wall"
	f.Options, err = f.stacks.options()
	return f.RecordOptions, err
}

// prepare checks the flags and opens the output, so that neither can fail after sampling.
func (f *samplingFlags) prepare(stream *os.File) (options session.RecordOptions, view report.Options, out *output, err error) {
	if options, err = f.options(); err != nil {
		return options, view, nil, err
	}
	if view, err = f.view.options(); err != nil {
		return options, view, nil, err
	}
	if out, err = f.output.open(stream); err == nil {
		options.Timeline, options.Warn = out.format.NeedsTimeline(), say
	}
	return options, view, out, err
}

type recordFlags struct {
	samplingFlags
	dumpPath string
}

func newRecord() *cobra.Command {
	var f recordFlags
	cmd := &cobra.Command{
		Use:   "record -p PID | -c 'CMD ARGS' | -- CMD ARGS",
		Short: "Sample stacks over time, and report where it went",
		Long: `Sample stacks over time, and report where it went. A launched command keeps its streams and
gives us its exit status; the report then goes to stderr, with a crash report if it crashed.`,
		Example: `  fpstack -c './prog args'         the same as: fpstack record -- ./prog args
  fpstack record -p 4242 -d 10s -o flame.html
  fpstack record -p 4242 --mode wall        where it waits, too
  fpstack -c ./test --dump-after 60s --kill    dump a test that hangs, and end it`,
		RunE: f.run,
	}
	flags := cmd.Flags()
	f.register(flags)
	flags.BoolVar(&f.NoAttach, "no-attach", false, "do not stay attached to the command: for set-uid, LeakSanitizer and debuggers")
	flags.Var((*duration)(&f.DumpAfter), "dump-after", "dump the command's processes if it is still running after this long")
	flags.BoolVar(&f.Kill, "kill", false, "with --dump-after: end them after the dump")
	flags.StringVar(&f.dumpPath, "dump-output", "", "write that dump and crash reports to `FILE` too, as text or json")
	f.stacks.registerValues(flags)
	f.stacks.register(flags)
	return cmd
}

func (f *recordFlags) run(cmd *cobra.Command, args []string) error {
	target, err := f.target.onlyTarget(cmd, args)
	switch {
	case err != nil:
		return err
	case f.Kill && f.DumpAfter == 0:
		return usagef("--kill goes with --dump-after")
	case f.Duration > 0 && f.DumpAfter >= f.Duration:
		return usagef("--dump-after must come before the end of -d")
	case len(target.Command) > 0:
		return asLauncher(f.record(cmd, target, os.Stderr))
	case f.DumpAfter > 0 || f.dumpPath != "":
		return usagef("--dump-after and --dump-output are for a launched command; for a PID, use fpstack dump")
	}
	return f.record(cmd, target, os.Stdout)
}

func (f *recordFlags) record(cmd *cobra.Command, target session.Target, stream *os.File) error {
	options, view, out, err := f.prepare(stream)
	if err != nil {
		return err
	}
	dumps, err := f.openDumps()
	if err != nil {
		return err
	}
	options.Dumped = dumps.show
	if len(target.PIDs) > 0 && term.IsTerminal(int(os.Stderr.Fd())) && jobs.InForeground() {
		options.Progress = showProgress
	}
	recording, err := session.Record(cmd.Context(), target, options)
	if options.Progress != nil {
		fmt.Fprint(os.Stderr, clearLine)
	}
	if err != nil {
		return err
	}
	// Beside a crash, the profile of a moment is only noise.
	const moment = 250 * time.Millisecond
	if recording.Crash == nil || recording.Profile.Duration > moment || out.file != nil || out.format != report.Text {
		err = writeProfile(out, recording.Profile, view)
	}
	if recording.Crash != nil {
		dumps.show(recording.Crash)
	}
	err = errors.Join(err, dumps.save())
	if recording.Wait == nil {
		return err
	}
	if status := recording.Wait(); err == nil && status != 0 {
		return &exit{status: status}
	}
	return err
}

const clearLine = "\r\x1b[K"

func showProgress(elapsed time.Duration, samples int) {
	fmt.Fprintf(os.Stderr, "%ssampling: %v, %d samples; Ctrl-C ends it", clearLine, elapsed.Truncate(time.Second), samples)
}

// writeProfile writes a profile, and its notes where the user will see them.
func writeProfile(out *output, profile *stack.Profile, view report.Options) error {
	view.Format, view.Color, view.Width = out.format, out.color, out.width
	err := out.write(func(w io.Writer) error { return report.WriteProfile(w, profile, view) })
	// Text holds its notes, and data that goes to stderr must be alone there.
	if out.file != nil || out.format != report.Text && out.stream != os.Stderr {
		for _, note := range profile.Notes {
			say(note)
		}
	}
	return err
}

// dumps shows the dumps of a launched command as they come, and keeps them for --dump-output.
type dumps struct {
	screen, file *output
	view         dumpview.Options
	all          stack.Dump
}

func (f *recordFlags) openDumps() (*dumps, error) {
	d := &dumps{view: dumpview.Options{Internals: f.stacks.Internals}, all: stack.Dump{Schema: stack.Schema}}
	var err error
	if d.screen, err = (&outputFlags{color: f.output.color}).open(os.Stderr); err == nil && f.dumpPath != "" {
		d.file, err = (&outputFlags{path: f.dumpPath, color: f.output.color}).openPlain(nil)
	}
	return d, err
}

func (d *dumps) show(dump *stack.Dump) {
	_ = writeDump(d.screen, dump, d.view) // there is nowhere else to say that stderr failed
	if d.file != nil {
		d.all.Processes = append(d.all.Processes, dump.Processes...)
		_ = d.save() // now, in case whatever waits for the command loses patience; the last save reports
	}
}

func (d *dumps) save() error {
	if len(d.all.Processes) == 0 {
		return nil
	}
	return writeDump(d.file, &d.all, d.view)
}
