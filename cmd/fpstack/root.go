package main

import (
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
)

func newRoot() *cobra.Command {
	cobra.EnableCommandSorting = false
	root := &cobra.Command{
		Use:   "fpstack",
		Short: "Dump and sample the stacks of Linux processes, with nothing but ptrace",
		Example: `  fpstack 4242                               # every thread's stack, and why it hangs
  fpstack -c './prog args'                   # run a command: where its time goes, or why it crashes
  fpstack record 4242 -d 10s -o flame.html   # a flame graph
  fpstack doctor                             # is tracing allowed here?`,
		Version:                    version(),
		SilenceErrors:              true,
		SilenceUsage:               true,
		SuggestionsMinimumDistance: 2,
		RunE: func(cmd *cobra.Command, _ []string) error {
			cmd.SetOut(os.Stderr)
			return &exit{misuse, cmd.Help()}
		},
	}
	root.Flags().Bool("version", false, "print the version") // cobra's own would take -v too
	root.SetHelpFunc(help)
	root.SetFlagErrorFunc(flagError)
	root.AddCommand(newDump(), newRecord(), newTop(), newTrace(), newHeap(), newWatch(), newReport(), newMaps(), newDoctor(), newCompletion())
	for _, cmd := range root.Commands() {
		cmd.Flags().SortFlags = false
	}
	return root
}

// expand spells out a short form: "PID" is a dump, "-c CMD" a recording, and "help X" is "X --help".
func expand(root *cobra.Command, args []string) []string {
	if len(args) == 0 {
		return []string{} // cobra takes nil for the process's own arguments
	}
	first, rest := args[0], args[1:]
	switch {
	case strings.HasPrefix(first, cobra.ShellCompRequestCmd):
		if len(rest) > 1 && rest[0] != "help" { // the first word is complete
			return append([]string{first}, expand(root, rest)...)
		}
		return args
	case isCommand(root, first), first == "-h", first == "--help", first == "--version":
		return args
	case first == "help" && len(rest) > 0 && isCommand(root, rest[0]):
		return []string{rest[0], "--help"}
	case first == "help":
		return []string{"--help"}
	case first == "version" && len(rest) == 0:
		return []string{"--version"}
	case strings.IndexAny(first, "-0123456789") == 0 && slices.ContainsFunc(args, onlyForRecord): // in "sh -c CMD", the flag is not ours
		return append([]string{"record"}, args...)
	}
	return append([]string{"dump"}, args...)
}

func isCommand(root *cobra.Command, word string) bool {
	return slices.ContainsFunc(root.Commands(), func(cmd *cobra.Command) bool { return cmd.Name() == word })
}

func onlyForRecord(arg string) bool {
	name, _, _ := strings.Cut(arg, "=")
	return slices.Contains([]string{"--", "--command", "--duration", "--frequency", "--mode"}, name) ||
		slices.Contains([]string{"-c", "-d", "-F"}, arg[:min(len(arg), 2)])
}
