package main

import (
	"fmt"
	"io"
	"os"

	"github.com/fatih/color"
	"github.com/spf13/cobra"

	"github.com/fpstack/fpstack/internal/access"
	"github.com/fpstack/fpstack/internal/printable"
	"github.com/fpstack/fpstack/internal/report"
	"github.com/fpstack/fpstack/internal/stack"
)

func init() { commands = append(commands, newDoctor) }

func newDoctor() *cobra.Command {
	var output outputFlags
	cmd := &cobra.Command{
		Use:   "doctor [PID]",
		Short: "Say whether tracing is allowed here, and if not, the fix",
		Long:  "Say whether tracing is allowed here, and if not, the fix. No process is stopped.\nThe exit status is 1 if something denies it.",
		Example: `  fpstack doctor                   this machine or container
  fpstack doctor 4242              that process`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(_ *cobra.Command, args []string) error {
			pids, err := parsePIDs(args)
			if err != nil {
				return err
			}
			out, err := output.openPlain(os.Stdout)
			if err != nil {
				return err
			}
			results := access.Examine(append(pids, 0)[0])
			err = out.write(func(w io.Writer) error { return writeChecks(w, out, results) })
			if err == nil && !access.Allowed(results) {
				return &exit{status: failed}
			}
			return err
		},
	}
	output.register(cmd.Flags(), "text or json")
	return cmd
}

func writeChecks(w io.Writer, out *output, results []access.Result) error {
	if out.format == report.JSON {
		return printable.WriteJSON(w, map[string]any{"schema": stack.Schema, "allowed": access.Allowed(results), "checks": results})
	}
	colors := map[access.Verdict]color.Attribute{access.OK: color.FgGreen, access.Limited: color.FgYellow, access.Denied: color.FgRed}
	for _, r := range results {
		paint := color.New(colors[r.Verdict])
		if paint.DisableColor(); out.color {
			paint.EnableColor()
		}
		fmt.Fprintf(w, "%s %-12s %s\n", paint.Sprintf("%-7s", r.Verdict), r.Name, printable.Text(r.Detail))
		for _, line := range [][2]string{{"fix:", r.Fix}, {"docker run:", r.Docker}, {"Kubernetes:", r.Kubernetes}} {
			if line[1] != "" {
				fmt.Fprintf(w, "%8s%-12s %s\n", "", line[0], printable.Text(line[1]))
			}
		}
	}
	return nil
}
