package main

import (
	"context"
	"os"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/fpstack/fpstack/internal/report/dumpview"
	"github.com/fpstack/fpstack/internal/session"
	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/internal/top"
)

func init() { commands = append(commands, newTop) }

type topFlags struct{ samplingFlags }

func newTop() *cobra.Command {
	var f topFlags
	cmd := &cobra.Command{
		Use:   "top -p PID | -c 'CMD ARGS' | -- CMD ARGS",
		Short: "Watch the hottest functions and threads, live",
		Long: `Watch the hottest functions and threads, live. Enter shows a function's callers, and q quits;
the last line names the other keys. A launched command's output is held back until then.`,
		Example: `  fpstack top 4242
  fpstack top 4242 --mode wall       where its threads wait, too
  fpstack top -o run.pb.gz -- ./prog    keep the whole profile`,
		RunE: func(cmd *cobra.Command, args []string) error {
			target, err := f.target.onlyTarget(cmd, args)
			if err != nil {
				return err
			}
			if len(target.Command) > 0 {
				return asLauncher(f.run(cmd.Context(), target, os.Stderr))
			}
			return f.run(cmd.Context(), target, os.Stdout)
		},
	}
	f.register(cmd.Flags())
	f.stacks.register(cmd.Flags())
	return cmd
}

func (f *topFlags) run(ctx context.Context, target session.Target, stream *os.File) error {
	options, view, out, err := f.prepare(stream)
	if err != nil {
		return err
	}
	crashes, err := (&outputFlags{color: f.output.color}).open(os.Stderr)
	if err != nil {
		return err
	}
	if len(target.Command) > 0 {
		options.Symbols.Offline = true // we stay attached, so a signal would stop it for as long as a download takes
	}
	options.Dumped = func(dump *stack.Dump) { _ = writeDump(crashes, dump, dumpview.Options{Internals: f.stacks.Internals}) }
	view.Color = f.output.color.String() == "always" || f.output.color.String() == "auto" && os.Getenv("NO_COLOR") == ""

	screen, err := top.Open(ctx, view)
	if err != nil {
		return err
	}
	defer screen.Close()
	options.Live = screen.Add
	recording, err := session.Record(screen.Context(), target, options)
	quit := screen.Leave()
	if err != nil {
		return err
	}
	// Whoever quits has seen enough, unless the profile has somewhere else to go.
	if !quit || out.file != nil || !term.IsTerminal(int(stream.Fd())) {
		err = writeProfile(out, recording.Profile, view)
	}
	if recording.Crash != nil {
		options.Dumped(recording.Crash)
	}
	if recording.Wait == nil {
		return err
	}
	if quit {
		say("the command runs on; Ctrl-C ends it")
	}
	if status := recording.Wait(); err == nil && status != 0 {
		return &exit{status: status}
	}
	return err
}
