package main

import (
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
)

// commands holds a constructor for each command; the command's file adds it.
var commands []func() *cobra.Command

func newRoot() *cobra.Command {
	root := &cobra.Command{
		Use:   "fpstack",
		Short: "Dump and sample the stacks of Linux processes, with nothing but ptrace",
		Example: `  fpstack 4242                     every thread's stack, and why it hangs
  fpstack -c './prog args'         run a command, and see where its time goes or why it crashes
  fpstack record -p 4242 -d 10s -o flame.html
  fpstack doctor                   is tracing allowed here?`,
		Version:       version(),
		SilenceErrors: true,
		SilenceUsage:  true,
		RunE: func(cmd *cobra.Command, _ []string) error {
			cmd.SetOut(os.Stderr)
			return &exit{misuse, cmd.Help()}
		},
	}
	root.SetHelpFunc(help)
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return usagef("%w; see %s --help", err, cmd.CommandPath())
	})
	for _, newCommand := range commands {
		cmd := newCommand()
		cmd.Flags().SortFlags = false
		if check := cmd.Args; check != nil {
			cmd.Args = func(cmd *cobra.Command, args []string) error {
				if err := check(cmd, args); err != nil {
					return usagef("%w; see %s --help", err, cmd.CommandPath())
				}
				return nil
			}
		}
		root.AddCommand(cmd)
	}
	addCompletion(root)
	return root
}

// expand puts the command in front of a short form: "PID" is a dump, and "-c CMD" a recording.
func expand(root *cobra.Command, args []string) []string {
	own := []string{"help", cobra.ShellCompRequestCmd, cobra.ShellCompNoDescRequestCmd, "-h", "--help", "-v", "--version"}
	for _, cmd := range root.Commands() {
		own = append(own, cmd.Name())
	}
	if slices.Equal(args, []string{"version"}) {
		return []string{"--version"}
	}
	if len(args) == 0 || slices.Contains(own, args[0]) {
		return append([]string{}, args...) // cobra takes nil for the process's own arguments
	}
	if slices.ContainsFunc(args, onlyForRecord) {
		return append([]string{"record"}, args...)
	}
	return append([]string{"dump"}, args...)
}

func onlyForRecord(arg string) bool {
	name, _, _ := strings.Cut(arg, "=")
	return slices.Contains([]string{"--", "--command", "--duration", "--frequency", "--mode"}, name) ||
		slices.Contains([]string{"-c", "-d", "-F"}, arg[:min(len(arg), 2)])
}
