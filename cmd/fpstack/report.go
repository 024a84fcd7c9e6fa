package main

import (
	"errors"
	"fmt"
	"os"
	"regexp"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/fpstack/fpstack/internal/report"
	"github.com/fpstack/fpstack/internal/session"
	"github.com/fpstack/fpstack/internal/stack"
)

func init() { commands = append(commands, newReport) }

type reportFlags struct {
	output               outputFlags
	view                 viewFlags
	symbols              symbolFlags
	base, metric, thread string
	normalize            bool
}

func newReport() *cobra.Command {
	var f reportFlags
	cmd := &cobra.Command{
		Use:   "report FILE",
		Short: "Show, convert or compare saved profiles: pprof or folded, from any tool",
		Example: `  fpstack report cpu.pb.gz
  fpstack report cpu.pb.gz -o flame.html
  fpstack report new.pb.gz --base old.pb.gz
  fpstack report cpu.pb.gz --debug-dir ./symbols
  grep worker all.folded | fpstack report -`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 1 {
				return errors.New("give one FILE, or - for standard input; an older one to compare it with goes after --base")
			}
			return nil
		},
		RunE: func(_ *cobra.Command, args []string) error { return f.run(args[0]) },
	}
	flags := cmd.Flags()
	f.output.register(flags, report.FormatNames)
	f.view.register(flags)
	flags.StringVar(&f.base, "base", "", "show the difference from the older profile in `FILE`")
	flags.BoolVar(&f.normalize, "normalize", false, "scale the base to the same total, to compare shares")
	flags.StringVar(&f.metric, "metric", "", "show the values called `NAME`, where a file has several kinds")
	flags.StringVar(&f.thread, "thread", "", "only the threads whose name or ID matches `REGEX`")
	f.symbols.register(flags)
	return cmd
}

func (f *reportFlags) run(path string) error {
	options, err := f.view.options()
	if err != nil {
		return &exit{misuse, err}
	}
	threads, err := regexp.Compile(f.thread)
	if err != nil {
		return usagef("--thread: %w", err)
	}
	if f.normalize && f.base == "" {
		return usagef("--normalize needs --base")
	}
	out, err := f.output.open(os.Stdout)
	if err != nil {
		return err
	}
	profile, err := f.load(path, threads)
	if err == nil && f.base != "" {
		var base *stack.Profile
		if base, err = f.load(f.base, threads); err == nil {
			profile, err = report.Compare(profile, base, f.normalize)
		}
	}
	if err != nil {
		return err
	}
	return writeProfile(out, profile, options)
}

func (f *reportFlags) load(path string, threads *regexp.Regexp) (*stack.Profile, error) {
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
	if err == nil && f.thread != "" {
		err = report.KeepThreads(profile, threads)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	warnings, err := session.Rename(profile, where)
	for _, warning := range warnings {
		say(warning)
	}
	return profile, err
}
