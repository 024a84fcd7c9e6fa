package main

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/fpstack/fpstack/internal/report"
	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/internal/symbolize"
)

type reportFlags struct {
	output       outputFlags
	view         viewFlags
	symbols      symbolFlags
	thread       pattern
	base, metric string
	normalize    bool
}

func newReport() *cobra.Command {
	var f reportFlags
	cmd := &cobra.Command{
		Use:   "report [flags] FILE",
		Short: "Show, convert or compare saved profiles: pprof or folded, from any tool",
		Example: `  fpstack report cpu.pb.gz                     # as text
  fpstack report cpu.pb.gz -o flame.html       # as a flame graph
  fpstack report new.pb.gz --base old.pb.gz    # what changed
  fpstack report cpu.pb.gz --debug-dir debug   # with the names that a stripped program lacked
  grep worker all.folded | fpstack report -`,
		RunE: f.run,
	}
	flags := cmd.Flags()
	f.output.register(flags, report.FormatNames)
	f.view.register(flags)
	flags.StringVar(&f.base, "base", "", "show the difference from the older profile in `FILE`")
	flags.BoolVar(&f.normalize, "normalize", false, "scale the base to the same total, to compare shares")
	flags.StringVar(&f.metric, "metric", "", "show the values called `NAME`, where a file has several kinds")
	f.thread.registerThread(flags)
	f.symbols.register(flags)
	return cmd
}

func (f *reportFlags) run(_ *cobra.Command, args []string) error {
	if len(args) != 1 {
		return usagef("give one FILE, or - for standard input; an older one to compare it with goes after --base")
	}
	if args[0] == "-" && f.base == "-" {
		return usagef("standard input holds one profile; give the other as a FILE")
	}
	options, err := f.view.options()
	if err != nil {
		return err
	}
	if f.normalize && f.base == "" {
		return usagef("--normalize needs --base")
	}
	out, err := f.output.open(os.Stdout)
	if err != nil {
		return err
	}
	profile, err := f.load(args[0])
	if err == nil && f.base != "" {
		var base *stack.Profile
		base, err = f.load(f.base)
		if err == nil {
			profile, err = report.Compare(profile, base, f.normalize)
		}
	}
	if err != nil {
		return err
	}
	return out.writeProfile(profile, options)
}

func (f *reportFlags) load(path string) (*stack.Profile, error) {
	where, err := f.symbols.options()
	if err != nil {
		return nil, err
	}
	if path == "-" && term.IsTerminal(0) {
		return nil, usagef("standard input is a terminal; pipe a profile into it, or give a FILE")
	}
	profile, err := report.ReadFile(path)
	if err == nil && f.metric != "" {
		err = report.ShowMetric(profile, f.metric)
	}
	if err == nil && f.thread.Regexp != nil {
		err = report.KeepThreads(profile, f.thread.Regexp)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	warnings, err := symbolize.Rename(profile, where)
	for _, warning := range warnings {
		say(warning)
	}
	return profile, err
}
