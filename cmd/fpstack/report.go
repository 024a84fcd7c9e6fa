package main

import (
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/fpstack/fpstack/internal/archive"
	"github.com/fpstack/fpstack/internal/report"
	"github.com/fpstack/fpstack/internal/report/dumpview"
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
	since, until moment
}

func newReport() *cobra.Command {
	var f reportFlags
	cmd := &cobra.Command{
		Use:   "report [flags] (FILE... | DIR)",
		Short: "Show, merge, convert or compare saved profiles, from any tool; or a saved dump",
		Example: `  fpstack report cpu.pb.gz                     # as text
  fpstack report cpu.pb.gz -o flame.html       # as a flame graph
  fpstack report new.pb.gz --base old.pb.gz    # what changed
  fpstack report cpu.pb.gz --debug-dir debug   # with the names that a stripped program lacked
  fpstack report evidence --since 03:00        # what fpstack watch kept, with its incidents
  grep worker all.folded | fpstack report -`,
		RunE: f.run,
	}
	flags := cmd.Flags()
	f.output.register(flags, report.FormatNames)
	f.view.register(flags)
	flags.StringVar(&f.base, "base", "", "show the difference from the older profile in `FILE`")
	flags.BoolVar(&f.normalize, "normalize", false, "scale the base to the same total, to compare shares")
	flags.StringVar(&f.metric, "metric", "", "show the values called `NAME`, where a file has several kinds")
	flags.Var(&f.since, "since", "only the periods and incidents from this time, such as 03:12, or 2h for that long ago")
	flags.Var(&f.until, "until", "only those before this time")
	f.thread.registerThread(flags)
	f.symbols.register(flags)
	return cmd
}

func (f *reportFlags) run(_ *cobra.Command, args []string) error {
	if len(args) == 0 {
		return usagef("give a FILE, several, a DIR, or - for standard input; an older one to compare with goes after --base")
	}
	if len(args) == 1 && f.base == "" && report.IsDump(args[0]) {
		return f.showDump(args[0])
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
	profile, err := f.load(args, archive.Span{Since: time.Time(f.since), Until: time.Time(f.until)})
	if err == nil && f.base != "" {
		var base *stack.Profile
		base, err = f.load([]string{f.base}, archive.Span{})
		if err == nil {
			profile, err = report.Compare(profile, base, f.normalize)
		}
	}
	if err != nil {
		return err
	}
	return out.writeProfile(profile, options)
}

func (f *reportFlags) load(paths []string, span archive.Span) (*stack.Profile, error) {
	where, err := f.symbols.options()
	if err != nil {
		return nil, err
	}
	if slices.Contains(paths, "-") && term.IsTerminal(0) {
		return nil, usagef("standard input is a terminal; pipe a profile into it, or give a FILE")
	}
	profile, err := readProfiles(paths, span)
	if err != nil {
		return nil, err
	}
	if f.metric != "" {
		err = report.ShowMetric(profile, f.metric)
	}
	if err == nil && f.thread.Regexp != nil {
		err = report.KeepThreads(profile, f.thread.Regexp)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", paths[0], err)
	}
	warnings, err := symbolize.Rename(profile, where)
	for _, warning := range warnings {
		say(warning)
	}
	return profile, err
}

// readProfiles reads one file as it is, and merges anything more.
func readProfiles(paths []string, span archive.Span) (*stack.Profile, error) {
	if info, err := os.Stat(paths[0]); len(paths) == 1 && (err != nil || !info.IsDir()) && span == (archive.Span{}) {
		profile, err := report.ReadFile(paths[0])
		if err != nil {
			return nil, fmt.Errorf("%s: %w", paths[0], err)
		}
		return profile, nil
	}
	erase := ""
	reader := archive.Reader{Span: span, Skipped: func(path string, err error) {
		fmt.Fprint(os.Stderr, erase)
		say(fmt.Sprintf("skipped %s: %v", path, err))
	}}
	if term.IsTerminal(int(os.Stderr.Fd())) {
		erase = clearLine
		defer fmt.Fprint(os.Stderr, erase)
		reader.Progress = func(done, total int) {
			if done%50 == 49 {
				fmt.Fprintf(os.Stderr, "%sreading: %d of %d files", erase, done+1, total)
			}
		}
	}
	return reader.Read(paths)
}

func (f *reportFlags) showDump(path string) error {
	out, err := f.output.open(os.Stdout)
	if err != nil {
		return err
	}
	dump, err := report.ReadDump(path)
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return out.writeDump(dump, dumpview.Options{Full: f.view.full})
}
