package main

import (
	"context"
	"os"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/fpstack/fpstack/internal/record"
	"github.com/fpstack/fpstack/internal/target"
	"github.com/fpstack/fpstack/internal/top"
)

type topFlags struct{ samplingFlags }

func newTop() *cobra.Command {
	var f topFlags
	cmd := &cobra.Command{
		Use:   "top [flags] (PID... | -c 'CMD ARGS' | -- CMD ARGS)",
		Short: "Watch the hottest functions and threads, live",
		Long: `Watch the hottest functions and threads, live. Enter shows a function's callers, and q quits;
the last line names the other keys. A launched command's output is held back until then.`,
		Example: `  fpstack top 4242
  fpstack top 4242 --mode wall         # where its threads wait, too
  fpstack top -o run.pb.gz -- ./prog   # keep the whole profile`,
		RunE: func(cmd *cobra.Command, args []string) error {
			spec, err := f.target.onlyTarget(cmd, args)
			if err != nil {
				return err
			}
			return runOn(spec, func(stream *os.File) error { return f.run(cmd.Context(), spec, stream) })
		},
	}
	f.register(cmd.Flags())
	f.stacks.register(cmd.Flags())
	return cmd
}

func (f *topFlags) run(ctx context.Context, spec target.Spec, stream *os.File) error {
	s, err := f.prepare(stream)
	if err != nil {
		return err
	}
	// We stay attached to a launched command, so a signal would stop it for as long as a download takes.
	f.Target.Symbols.Offline = len(spec.Command) > 0
	s.view.Color = f.output.colored(true)
	screen, err := top.Open(ctx, s.view)
	if err != nil {
		return err
	}
	defer screen.Close()
	f.Live = screen.Add
	recording, err := record.Run(screen.Context(), spec, f.Options)
	quit := screen.Leave()
	if err != nil {
		return err
	}
	// Whoever quits has seen enough, unless the profile has somewhere else to go.
	err = s.show(recording, !quit || s.out.file != nil || !term.IsTerminal(int(stream.Fd())))
	if quit && recording.Wait != nil {
		say("the command runs on; Ctrl-C ends it")
	}
	return awaitCommand(recording.Wait, err)
}
