package main

import (
	"os"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/fpstack/fpstack/internal/printable"
	"github.com/fpstack/fpstack/internal/procfs"
)

func newCompletion() *cobra.Command {
	return &cobra.Command{
		Use:   "completion bash|fish|zsh",
		Short: "Print the script that completes fpstack's words in a shell",
		Example: `  fpstack completion bash > ~/.local/share/bash-completion/completions/fpstack
  fpstack completion fish > ~/.config/fish/completions/fpstack.fish
  source <(fpstack completion zsh)   # in ~/.zshrc, after compinit`,
		DisableFlagsInUseLine: true,
		ValidArgs:             []string{"bash", "fish", "zsh"},
		RunE: func(cmd *cobra.Command, args []string) error {
			const described = true
			switch strings.Join(args, " ") {
			case "bash":
				return cmd.Root().GenBashCompletionV2(os.Stdout, described)
			case "fish":
				return cmd.Root().GenFishCompletion(os.Stdout, described)
			case "zsh":
				return cmd.Root().GenZshCompletion(os.Stdout)
			}
			return usagef("name one shell: bash, fish or zsh")
		},
	}
}

const offered = "offered"

// offer notes the words that a flag takes, for completeValues.
func offer(flags *pflag.FlagSet, name string, words []string) {
	_ = flags.SetAnnotation(name, offered, words)
}

// completeValues has the shell offer a flag's words, or PIDs, where it would offer file names.
func completeValues(root *cobra.Command) {
	for _, cmd := range root.Commands() {
		cmd.Flags().VisitAll(func(flag *pflag.Flag) {
			if words := flag.Annotations[offered]; words != nil {
				_ = cmd.RegisterFlagCompletionFunc(flag.Name, cobra.FixedCompletions(words, cobra.ShellCompDirectiveNoFileComp))
			} else if flag.Name == "pid" {
				_ = cmd.RegisterFlagCompletionFunc(flag.Name, completePIDs)
			}
		})
	}
}

// completePIDs offers every process, described by its name.
func completePIDs(*cobra.Command, []string, string) (pids []cobra.Completion, _ cobra.ShellCompDirective) {
	if proc, err := procfs.OpenDir("/proc"); err == nil {
		defer proc.Close()
		all, _ := proc.IDs()
		for _, pid := range all {
			if stat, err := procfs.ReadStat(pid); err == nil && !stat.KernelThread {
				pids = append(pids, cobra.CompletionWithDesc(strconv.Itoa(pid), printable.Text(stat.Name)))
			}
		}
	}
	return pids, cobra.ShellCompDirectiveNoFileComp
}
