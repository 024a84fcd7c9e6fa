package main

import (
	"errors"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/fpstack/fpstack/internal/report"
	"github.com/fpstack/fpstack/internal/report/dumpview"
	"github.com/fpstack/fpstack/internal/session"
	"github.com/fpstack/fpstack/internal/stack"
)

func init() { commands = append(commands, newDump) }

type dumpFlags struct {
	target targetFlags
	stacks stackFlags
	output outputFlags
	full   bool
}

func newDump() *cobra.Command {
	var f dumpFlags
	cmd := &cobra.Command{
		Use:   "dump PID... | CORE",
		Short: "Print every thread's stack, once, with what explains it",
		Long: `Print every thread's stack, once, with what explains it: deadlocks first, then what each
thread waits for. Blocked threads are read without being stopped.`,
		Example: `  fpstack 4242                     the same as: fpstack dump 4242
  fpstack dump -f 4242             with all its descendants
  fpstack dump 4242 --args -o hang.json
  fpstack dump core.4242 --exe ./server`,
		RunE: f.run,
	}
	f.target.registerPIDs(cmd.Flags())
	f.output.register(cmd.Flags(), "text or json")
	cmd.Flags().BoolVar(&f.full, "full", false, "leave nothing out of the text: whole names and paths, every thread and frame")
	f.stacks.registerValues(cmd.Flags())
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
	out, err := f.output.openPlain(os.Stdout)
	if err != nil {
		return err
	}
	var dump *stack.Dump
	if core != "" {
		dump, err = session.DumpCore(core, options)
	} else {
		dump, err = session.Dump(pids, options)
	}
	if dump == nil {
		return err
	}
	return errors.Join(err, writeDump(out, dump, dumpview.Options{Full: f.full, Internals: options.Internals}))
}

// sources sorts the arguments into PIDs and a core file. A number is always a PID.
func (f *dumpFlags) sources(cmd *cobra.Command, args []string) (pids []int, core string, err error) {
	words := slices.Concat(f.target.pids, f.target.morePIDs)
	for _, arg := range args {
		if strings.Trim(arg, "0123456789 \n") == "" {
			words = append(words, arg)
			continue
		}
		if _, err := os.Stat(arg); errors.Is(err, os.ErrNotExist) && !strings.ContainsAny(arg, "./") {
			return nil, "", notASource(cmd.Root(), arg)
		}
		if core != "" {
			return nil, "", usagef("give one core file; its executable goes after --exe")
		}
		core = arg
	}
	switch {
	case core != "" && len(words) > 0:
		return nil, "", usagef("give either PIDs or a core file, not both")
	case core == "" && len(words) == 0:
		return nil, "", usagef("no target: give a PID or a core file")
	}
	pids, err = parsePIDs(words)
	return pids, core, err
}

func notASource(root *cobra.Command, arg string) error {
	root.SuggestionsMinimumDistance = 2
	switch near := root.SuggestionsFor(arg); {
	case slices.Contains(near, arg):
		return usagef("the command comes first: fpstack %s ...", arg)
	case len(near) > 0:
		return usagef("%q is not a command, a PID or a file; did you mean %s?", arg, near[0])
	}
	return usagef("%q is not a command, a PID or a file; for a process of that name: fpstack $(pidof %[1]s)", arg)
}

func writeDump(out *output, dump *stack.Dump, view dumpview.Options) error {
	view.Color, view.Width = out.color, out.width
	return out.write(func(w io.Writer) error {
		if out.format == report.JSON {
			return dumpview.JSON(w, dump)
		}
		return dumpview.Text(w, dump, view)
	})
}
