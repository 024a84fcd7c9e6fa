package main

import (
	"bufio"
	"cmp"
	"errors"
	"io"
	"os"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/fpstack/fpstack/internal/probe"
	"github.com/fpstack/fpstack/internal/probe/engine"
	"github.com/fpstack/fpstack/internal/probe/helper"
	"github.com/fpstack/fpstack/internal/report"
	"github.com/fpstack/fpstack/internal/report/hitview"
	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/internal/target"
	"github.com/fpstack/fpstack/internal/trace"
)

type traceFlags struct {
	trace.Options
	target      targetFlags
	stacks      stackFlags
	output      outputFlags
	view        viewFlags
	breakpoints breakpointsFlag

	filters      []string
	comm         pattern
	events, list bool
}

func newTrace() *cobra.Command {
	var f traceFlags
	cmd := &cobra.Command{
		Use:   "trace [flags] PROBE... (PID... | -c 'CMD ARGS' | -- CMD ARGS)",
		Short: "Take a stack at each hit of a function, marker or system call",
		Long: `Take a stack at each hit of a function, marker or system call. It changes its target,
in which the probes run; all is put back at the end.

A PROBE is 'PLACE [NAME=VALUE[:TYPE]...] [if FILTER]'.
  PLACE   malloc  libc.so.6:malloc  'pthread_*'  Shape::area  libc.so.6:0xa4704
          usdt:PROVIDER:NAME  mark:NAME  syscall:NAME
  VALUE   arg1 to arg12  %rdi  +8(arg1)  ret  duration
  TYPE    u8 to u64  s8 to s64  x8 to x64  string
  FILTER  size > 4096 && comm == make || path ~ "/etc/*"; also pid, tid and thread;
          duration > 10ms`,
		Example: `  fpstack trace malloc -c './prog args'   # who calls it, and how often
  fpstack trace 'malloc size=arg1:u64' --sum size 4242 -d 10s -o bytes.html
  fpstack trace 'lookup key=arg1:string r=ret if duration > 10ms' 4242   # the slow calls
  fpstack trace 'syscall:openat path=arg2:string if ret < 0' --events -- make
  fpstack trace --list 'usdt:*' /usr/bin/python3`,
		RunE: f.run,
	}
	flags := cmd.Flags()
	f.target.register(flags)
	flags.BoolVarP(&f.list, "list", "l", false, "show what can be probed: --list [PATTERN] FILE, or --list [PATTERN] PID")
	flags.BoolVar(&f.events, "events", false, "write each hit as it comes, as text or JSON lines")
	flags.StringVar(&f.Sum, "sum", "", "weight each hit by the argument called `NAME`")
	flags.Var((*repeated)(&f.filters), "filter", "only the hits that pass `FILTER`, of the probes that have its arguments")
	flags.Var(&f.comm, "comm", "only the processes whose command name matches REGEX")
	flags.IntVarP(&f.Most, "max-hits", "n", 0, "stop after `N` hits")
	(*duration)(&f.Duration).register(flags)
	flags.BoolVar(&f.Wait, "wait", false, "accept a probe that matches nothing in a PID until a library is loaded")
	f.breakpoints.register(flags)
	f.output.register(flags, report.FormatNames)
	f.view.register(flags)
	f.stacks.register(flags)
	return cmd
}

func (f *traceFlags) run(cmd *cobra.Command, args []string) error {
	f.target.oneFamily = true
	spec, words, err := f.target.target(cmd, args)
	if err != nil {
		return err
	}
	if f.list {
		return f.listProbes(spec, words)
	}
	view, err := f.view.options()
	if err != nil {
		return err
	}
	return runOn(spec, func(stream *os.File) error {
		if err := f.complete(spec, words); err != nil {
			return err
		}
		return inHelper(spec, func(front *helper.Front) error { return f.trace(front, spec, view, stream) })
	})
}

// inHelper runs work if this process is the helper. Otherwise it starts the helper, and waits for it.
func inHelper(spec target.Spec, work func(*helper.Front) error) error {
	if front := helper.Started(); front != nil {
		return work(front)
	}
	status, err := helper.Run(len(spec.Command) > 0)
	return awaitCommand(func() int { return status }, err)
}

type breakpointsFlag struct{ choice }

func (f *breakpointsFlag) register(flags *pflag.FlagSet) {
	f.choice.register(flags, "breakpoints", "auto allows one where a probe cannot run inside the process; it is fatal if all of fpstack is killed", "never", "auto", "always", "hardware", "software")
}

func (f *breakpointsFlag) policy() engine.Policy {
	return [...]engine.Policy{engine.PatchOnly, engine.PatchFirst, engine.HardwareFirst, engine.HardwareOnly, engine.SoftwareOnly}[f.index]
}

// complete checks the command line, and fills in the options.
func (f *traceFlags) complete(spec target.Spec, words []string) (err error) {
	switch err := checkTarget(spec); {
	case len(words) == 0:
		return usagef("no probe: name a function, as in: fpstack trace malloc -c ./prog")
	case err != nil:
		return err
	case f.Most < 0:
		return usagef("--max-hits takes a number of hits")
	case f.events && (f.Sum != "" || f.view.by != nil || f.view.minPercent > 0):
		return usagef("--sum, --by and --min-percent shape a profile, and --events writes none")
	}
	if f.Probes, err = probe.ParseAll(words, f.filters); err != nil {
		return &exit{misuse, err}
	}
	for _, p := range f.Probes {
		p.Want(f.Sum)
	}
	if f.Sum != "" && !slices.ContainsFunc(f.Probes, func(p *probe.Probe) bool { has, text := p.Has(f.Sum); return has && !text }) {
		return usagef("--sum %s: no probe has such a number; name it as in '%s %[1]s=arg1:u64'", f.Sum, f.Probes[0].Where)
	}
	if f.comm.Regexp != nil {
		f.Commands = f.comm.MatchString
	}
	f.Breakpoints = f.breakpoints.policy()
	f.Target, err = f.stacks.options()
	return err
}

// trace is the helper's part.
func (f *traceFlags) trace(front *helper.Front, spec target.Spec, view report.Options, stream *os.File) (err error) {
	var out *output
	if f.events {
		out, err = f.openEvents(stream)
	} else {
		out, err = f.output.open(stream)
	}
	if err != nil {
		return err
	}
	f.Timeline = out.format.NeedsTimeline()
	if out.leavesStderrFree() {
		f.Say = say
	}
	tracing, err := trace.Run(front, spec, f.Options)
	switch {
	case err != nil:
		return err
	case front.Gone() && out.file == nil:
	case f.events && f.Say != nil:
		for _, note := range tracing.Profile.Notes {
			say(note)
		}
	case !f.events && (tracing.Failure == nil || len(tracing.Profile.Samples) > 0):
		err = out.writeProfile(tracing.Profile, view)
	}
	if !errors.Is(tracing.Failure, syscall.EPIPE) { // a reader such as head has had enough
		err = errors.Join(err, tracing.Failure)
	}
	return awaitCommand(tracing.Wait, err)
}

// openEvents sets f.Event. Unlike a report, a stream is to be seen in its file while it grows.
func (f *traceFlags) openEvents(stream *os.File) (*output, error) {
	if name := f.output.path; strings.HasSuffix(name, ".jsonl") || strings.HasSuffix(name, ".ndjson") {
		f.output.format = cmp.Or(f.output.format, "json")
	}
	out, err := f.output.openPlain(stream)
	if err != nil {
		return nil, err
	}
	var to io.Writer = stream
	if out.file != nil {
		if err := out.file.Publish(); err != nil {
			return nil, err
		}
		to = out.file
	}
	buffer, write := bufio.NewWriterSize(to, 64<<10), hitview.Text
	if out.format == report.JSON {
		write = hitview.JSON
	}
	f.Event = func(hit *stack.Hit, more bool) error {
		if err := write(buffer, hit); err != nil || more {
			return err
		}
		return buffer.Flush()
	}
	return out, nil
}

func (f *traceFlags) listProbes(spec target.Spec, words []string) error {
	if len(spec.Command) > 0 {
		words = append(words, spec.Command[0])
	}
	var file string
	if last := len(words) - 1; len(spec.PIDs) == 0 && last >= 0 {
		file, words = words[last], words[:last]
	}
	if len(words) > 1 || file == "" && len(spec.PIDs) == 0 {
		return usagef("write --list [PATTERN] FILE, or --list [PATTERN] PID")
	}
	options, err := f.stacks.symbols.options()
	if err != nil {
		return err
	}
	out, err := f.output.openPlain(os.Stdout)
	if err != nil {
		return err
	}
	entries, err := trace.List(strings.Join(words, ""), spec.PIDs, file, options)
	if err != nil {
		return err
	}
	return out.write(func(w io.Writer) error {
		if out.format == report.JSON {
			return probe.WriteListJSON(w, entries)
		}
		return probe.WriteList(w, entries, file == "")
	})
}
