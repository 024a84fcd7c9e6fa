package main

import (
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

// addCompletion adds cobra's command that prints a shell's script, with help like that of the others.
func addCompletion(root *cobra.Command) {
	root.InitDefaultCompletionCmd()
	cmd, _, _ := root.Find([]string{"completion"})
	cmd.Short, cmd.Long = "Print the script that completes fpstack's words in a shell", ""
	cmd.Example = `  fpstack completion bash > ~/.local/share/bash-completion/completions/fpstack
  fpstack completion fish > ~/.config/fish/completions/fpstack.fish`
}

// completeValues has the shell offer the words that a flag takes, in place of file names.
func completeValues(root *cobra.Command) {
	for _, cmd := range root.Commands() {
		cmd.Flags().VisitAll(func(flag *pflag.Flag) {
			var words []string
			switch c, isChoice := flag.Value.(*choice); {
			case isChoice:
				words = c.words
			case flag.Name == "format":
				_, list, _ := strings.Cut(flag.Usage, ": ")
				words = strings.Split(strings.Replace(list, " or ", ", ", 1), ", ")
			default:
				return
			}
			_ = cmd.RegisterFlagCompletionFunc(flag.Name, cobra.FixedCompletions(words, cobra.ShellCompDirectiveNoFileComp))
		})
	}
}
