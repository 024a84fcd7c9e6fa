package main

import (
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/fpstack/fpstack/internal/access"
	"github.com/fpstack/fpstack/internal/report"
)

type doctorFlags struct {
	target targetFlags
	output outputFlags
}

func newDoctor() *cobra.Command {
	var f doctorFlags
	cmd := &cobra.Command{
		Use:   "doctor [flags] [PID]",
		Short: "Say whether tracing is allowed here, and if not, the fix",
		Long:  "Say whether tracing is allowed here, and if not, the fix. No process is stopped.\nThe exit status is 1 if something denies it.",
		Example: `  fpstack doctor        # this machine or container
  fpstack doctor 4242   # that process`,
		RunE: f.run,
	}
	f.target.registerPIDs(cmd.Flags())
	f.output.register(cmd.Flags(), plainFormats)
	return cmd
}

func (f *doctorFlags) run(cmd *cobra.Command, args []string) error {
	f.target.single = true
	pids, err := f.target.withNamed(cmd, args)
	if err != nil {
		return err
	}
	if len(pids) > 1 {
		return usagef("give at most one PID: fpstack doctor [PID]")
	}
	out, err := f.output.openPlain(os.Stdout)
	if err != nil {
		return err
	}
	const wholeMachine = 0
	results := access.Examine(append(pids, wholeMachine)[0])
	err = out.write(func(w io.Writer) error {
		if out.format == report.JSON {
			return access.WriteJSON(w, results)
		}
		return access.WriteText(w, results, out.color)
	})
	if err == nil && !access.Allowed(results) {
		return &exit{status: failed}
	}
	return err
}
