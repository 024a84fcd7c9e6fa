package main

import (
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/fpstack/fpstack/internal/heap"
	"github.com/fpstack/fpstack/internal/probe/helper"
	"github.com/fpstack/fpstack/internal/report"
	"github.com/fpstack/fpstack/internal/target"
)

type heapFlags struct {
	heap.Options
	target      targetFlags
	stacks      stackFlags
	output      outputFlags
	view        viewFlags
	breakpoints breakpointsFlag
}

func newHeap() *cobra.Command {
	var f heapFlags
	cmd := &cobra.Command{
		Use:   "heap [flags] (PID... | -c 'CMD ARGS' | -- CMD ARGS)",
		Short: "Show what is allocated and not freed, by call path",
		Long: `Show what is allocated while fpstack watches and is not freed, by call path; then what grows, and
what is only churn. It sees malloc, new, Rust's allocator and anonymous mmap, but not the objects in a
collected heap. Like trace, it changes its target, and puts all back at the end.`,
		Example: `  fpstack heap 4242 -d 60s             # who is leaking?
  fpstack heap -c './prog args'        # what a command never frees
  fpstack heap 4242 -o heap.pb.gz      # with inuse_space, alloc_space and the rest, for pprof`,
		RunE: f.run,
	}
	flags := cmd.Flags()
	f.target.oneFamily = true
	f.target.register(flags)
	(*duration)(&f.Duration).register(flags)
	f.breakpoints.register(flags)
	f.output.register(flags, report.FormatNames)
	f.view.register(flags)
	f.stacks.register(flags)
	return cmd
}

func (f *heapFlags) run(cmd *cobra.Command, args []string) error {
	spec, err := f.target.onlyTarget(cmd, args)
	if err != nil {
		return err
	}
	view, err := f.view.options()
	if err != nil {
		return err
	}
	return runOn(spec, func(stream *os.File) (err error) {
		f.Breakpoints = f.breakpoints.policy()
		f.Target, err = f.stacks.options()
		if err != nil {
			return err
		}
		return inHelper(spec, func(front *helper.Front) error { return f.watch(front, spec, view, stream) })
	})
}

func (f *heapFlags) watch(front *helper.Front, spec target.Spec, view report.Options, stream *os.File) error {
	out, err := f.output.open(stream)
	if err != nil {
		return err
	}
	if out.leavesStderrFree() {
		f.Say = say
	}
	endProgress := func() {}
	if len(spec.PIDs) > 0 && term.IsTerminal(int(os.Stderr.Fd())) {
		endProgress = f.showProgress()
	}
	tracing, err := heap.Run(front, spec, f.Options)
	endProgress()
	if err != nil {
		return err
	}
	if (!front.Gone() || out.file != nil) && (tracing.Failure == nil || len(tracing.Profile.Samples) > 0) {
		err = out.writeProfile(tracing.Profile, view)
	}
	return awaitCommand(tracing.Wait, errors.Join(err, tracing.Failure))
}

// showProgress writes from a goroutine, since a terminal that is held must not hold the target.
func (f *heapFlags) showProgress() (end func()) {
	lines, done := make(chan string, 1), make(chan struct{})
	go func() {
		for line := range lines {
			fmt.Fprint(os.Stderr, clearLine, line)
		}
		fmt.Fprint(os.Stderr, clearLine)
		close(done)
	}()
	f.Progress = func(elapsed time.Duration, inUse int64) {
		if len(lines) == 0 {
			lines <- fmt.Sprintf("watching: %s, %s not freed; Ctrl-C ends it", progress(elapsed, f.Duration), heap.Size(float64(inUse)))
		}
	}
	return func() {
		close(lines)
		<-done
	}
}
