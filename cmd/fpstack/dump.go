package main

import (
	"errors"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/fpstack/fpstack/internal/dump"
	"github.com/fpstack/fpstack/internal/match"
	"github.com/fpstack/fpstack/internal/report"
	"github.com/fpstack/fpstack/internal/report/dumpview"
	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/internal/target"
)

type dumpFlags struct {
	target targetFlags
	stacks stackFlags
	output outputFlags
	full   bool
}

func newDump() *cobra.Command {
	var f dumpFlags
	cmd := &cobra.Command{
		Use:   "dump [flags] (PID... | NAME | CORE)",
		Short: "Print every thread's stack, once, with what explains it",
		Long: `Print every thread's stack, once, with what explains it: deadlocks first, then what each
thread waits for. Blocked threads are read without being stopped.`,
		Example: `  fpstack 4242                            # the same as: fpstack dump 4242
  fpstack redis-server                    # the processes of that name
  fpstack dump -f 4242                    # with all its descendants
  fpstack dump 4242 --args -o hang.json   # with each frame's arguments, as JSON
  fpstack dump 4242 -o now.pb.gz          # threads and tasks counted, for report --base
  fpstack dump core.4242 --exe ./server   # a core file, whose program has moved`,
		RunE: f.run,
	}
	f.target.registerPIDs(cmd.Flags())
	f.output.register(cmd.Flags(), report.FormatNames)
	cmd.Flags().BoolVar(&f.full, "full", false, "leave nothing out: whole names and paths, every thread and frame")
	f.stacks.registerValues(cmd.Flags())
	f.stacks.registerStop(cmd.Flags())
	f.stacks.register(cmd.Flags())
	return cmd
}

func (f *dumpFlags) run(cmd *cobra.Command, args []string) error {
	pids, core, err := f.sources(cmd, args)
	if err != nil {
		return err
	}
	options, err := f.stacks.options()
	if err != nil {
		return err
	}
	out, err := f.output.open(os.Stdout)
	if err != nil {
		return err
	}
	var result *stack.Dump
	if core != "" {
		result, err = dump.Core(core, options)
	} else {
		result, err = dump.Live(pids, options, target.Plan{})
	}
	if result == nil {
		return withHint(err, notACoreHint(cmd, core))
	}
	if out.format != report.Text && out.format != report.JSON {
		return errors.Join(err, out.writeProfile(dumpview.Profile(result, options.Internals), report.Options{FullNames: f.full}))
	}
	return errors.Join(err, out.writeDump(result, dumpview.Options{Full: f.full, Internals: options.Internals}))
}

// sources sorts the arguments into PIDs and a core file. A number is always a PID.
func (f *dumpFlags) sources(cmd *cobra.Command, args []string) (pids []int, core string, err error) {
	pidWords, others := splitPIDs(args)
	running := len(pidWords)+len(f.target.pids) > 0 || f.target.name.Regexp != nil
	switch {
	case len(others) == 0 && !running:
		return nil, "", usagef("no target: give a PID or a core file")
	case len(others) == 0:
		pids, err = f.target.withNamed(cmd, pidWords)
		return pids, "", err
	case !isPath(others[0]):
		if found := match.Exactly(others[0]); len(found) > 0 && len(args) == 1 && !running {
			pids, err = f.target.byName(found, others[0])
			return pids, "", err
		}
		return nil, "", notASource(cmd, others[0], args)
	case len(others) > 1:
		return nil, "", withHint(usagef("give one core file, with its executable after --exe"), launchHint(cmd, args))
	case running:
		return nil, "", withHint(usagef("give either PIDs or a core file, not both"), launchHint(cmd, args))
	case f.stacks.Follow:
		return nil, "", usagef("a core file holds one process, so -f has none to follow")
	}
	return nil, others[0], nil
}

func isPath(word string) bool {
	_, err := os.Stat(word)
	return !errors.Is(err, os.ErrNotExist) || strings.ContainsAny(word, "./")
}
