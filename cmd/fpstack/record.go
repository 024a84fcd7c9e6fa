package main

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/fpstack/fpstack/internal/jobs"
	"github.com/fpstack/fpstack/internal/record"
	"github.com/fpstack/fpstack/internal/target"
)

type recordFlags struct {
	samplingFlags
	dumpPath string
}

func newRecord() *cobra.Command {
	var f recordFlags
	cmd := &cobra.Command{
		Use:   "record [flags] (PID... | -c 'CMD ARGS' | -- CMD ARGS)",
		Short: "Sample stacks over time, and report where it went",
		Long: `Sample stacks over time, and report where it went. A launched command keeps its streams and
gives fpstack its exit status; the report then goes to stderr, with a crash report if it crashed.`,
		Example: `  fpstack -c './prog args'                    # the same as: fpstack record -- ./prog args
  fpstack record 4242 -d 10s -o flame.html    # a flame graph of a running process
  fpstack record 4242 -f --mode wall          # with its descendants, and where they wait
  fpstack -c ./test --dump-after 60s --kill   # dump a test that hangs, and end it`,
		RunE: f.run,
	}
	flags := cmd.Flags()
	f.register(flags)
	flags.BoolVar(&f.NoAttach, "no-attach", false, "do not stay attached to the command, at the price of its crash report")
	flags.Var((*duration)(&f.DumpAfter), "dump-after", "dump the command's processes if it is still running after this long")
	flags.BoolVar(&f.Kill, "kill", false, "with --dump-after: end them after the dump")
	flags.StringVar(&f.dumpPath, "dump-output", "", "write that dump and crash reports to `FILE` too, as text or json")
	f.stacks.registerValues(flags)
	f.stacks.register(flags)
	return cmd
}

func (f *recordFlags) run(cmd *cobra.Command, args []string) error {
	spec, err := f.target.onlyTarget(cmd, args)
	switch {
	case err != nil:
		return err
	case f.Kill && f.DumpAfter == 0:
		return usagef("--kill goes with --dump-after")
	case f.Duration > 0 && f.DumpAfter >= f.Duration:
		return usagef("--dump-after must come before the end of -d")
	}
	if len(spec.PIDs) > 0 && f.NoAttach {
		return usagef("--no-attach is for a launched command; to leave a process unstopped, use --stop never")
	}
	for _, name := range []string{"dump-after", "dump-output", "args", "locals", "regs", "async"} {
		if len(spec.PIDs) > 0 && cmd.Flags().Changed(name) {
			return usagef("--%s is for a launched command; with a PID, see fpstack dump --help", name)
		}
	}
	return runOn(spec, func(stream *os.File) error { return f.record(cmd.Context(), spec, stream) })
}

func (f *recordFlags) record(ctx context.Context, spec target.Spec, stream *os.File) error {
	s, err := f.prepare(stream)
	if err == nil && f.dumpPath != "" {
		s.dumps.file, err = (&outputFlags{path: f.dumpPath, color: f.output.color}).openPlain(stream)
	}
	if err != nil {
		return err
	}
	if len(spec.PIDs) > 0 && term.IsTerminal(int(os.Stderr.Fd())) && jobs.InForeground() {
		f.Progress = f.showProgress
	}
	if len(spec.PIDs) > 0 && s.view.Sysroot == "" {
		s.view.Sysroot = otherRoot(spec.PIDs[0])
	}
	recording, err := record.Run(ctx, spec, f.Options)
	if f.Progress != nil {
		fmt.Fprint(os.Stderr, clearLine)
	}
	if err != nil {
		return err
	}
	return awaitCommand(recording.Wait, s.show(recording, true))
}

const clearLine = "\r\x1b[K"

func (f *recordFlags) showProgress(elapsed time.Duration, samples int) {
	fmt.Fprintf(os.Stderr, "%ssampling: %s, %d samples; Ctrl-C ends it", clearLine, progress(elapsed, f.Duration), samples)
}

// progress gives "3s", or "3s of 10s" if there is a limit.
func progress(elapsed, limit time.Duration) string {
	done := elapsed.Truncate(time.Second).String()
	if limit > 0 {
		done += " of " + limit.String()
	}
	return done
}
