package main

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
)

// help opens with examples, which are what most readers came for.
func help(cmd *cobra.Command, _ []string) {
	var text strings.Builder
	if cmd.Example != "" {
		fmt.Fprintf(&text, "Examples:\n%s\n\n", cmd.Example)
	}
	fmt.Fprintf(&text, "%s\n", strings.TrimSpace(cmp.Or(cmd.Long, cmd.Short+".")))
	if cmd.HasAvailableSubCommands() {
		text.WriteString("\nCommands:\n")
		for _, sub := range cmd.Commands() {
			if sub.IsAvailableCommand() {
				fmt.Fprintf(&text, "  %-11s %s\n", sub.Name(), sub.Short)
			}
		}
		text.WriteString("\nSee also: fpstack COMMAND --help, fpstack --version\n")
	} else {
		const width = 100
		fmt.Fprintf(&text, "\nUsage:\n  %s\n\nFlags:\n%s", cmd.UseLine(), cmd.Flags().FlagUsagesWrapped(width))
	}
	fmt.Fprint(cmd.OutOrStdout(), text.String())
}
