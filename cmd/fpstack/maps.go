package main

import (
	"io"
	"os"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/fpstack/fpstack/internal/dump"
	"github.com/fpstack/fpstack/internal/report"
	"github.com/fpstack/fpstack/internal/report/dumpview"
)

type mapsFlags struct {
	target  targetFlags
	symbols symbolFlags
	output  outputFlags
	full    bool
}

func newMaps() *cobra.Command {
	var f mapsFlags
	cmd := &cobra.Command{
		Use:   "maps [flags] PID [ADDR]",
		Short: "List a process's mappings, or say why an address cannot be read",
		Long: `List a process's mappings. With an address, in hexadecimal, say whether it can be read and if
not why: its mapping, permissions, symbol, and whether its page is resident. No page is faulted in.`,
		Example: `  fpstack maps 4242
  fpstack maps 4242 0x7f3a1c000ff8`,
		RunE: f.run,
	}
	f.target.registerPIDs(cmd.Flags())
	f.output.register(cmd.Flags(), plainFormats)
	cmd.Flags().BoolVar(&f.full, "full", false, "leave nothing out: all the kernel's flags, not only the notable ones")
	f.symbols.register(cmd.Flags())
	return cmd
}

func (f *mapsFlags) run(cmd *cobra.Command, args []string) error {
	pid, addr, err := f.arguments(cmd, args)
	if err != nil {
		return err
	}
	symbolOptions, err := f.symbols.options()
	if err != nil {
		return err
	}
	out, err := f.output.openPlain(os.Stdout)
	if err != nil {
		return err
	}
	maps, err := dump.Maps(pid, addr, symbolOptions)
	if err != nil {
		return err
	}
	return out.write(func(w io.Writer) error {
		if out.format == report.JSON {
			return dumpview.MapsJSON(w, maps)
		}
		return dumpview.MapsText(w, maps, dumpview.Options{Color: out.color, Full: f.full})
	})
}

func (f *mapsFlags) arguments(cmd *cobra.Command, args []string) (pid int, addr *uint64, err error) {
	var pidWords []string
	if len(f.target.pids) == 0 && f.target.name.Regexp == nil && len(args) > 0 {
		pidWords, args = args[:1], args[1:]
	}
	f.target.single = true
	pids, err := f.target.withNamed(cmd, pidWords)
	switch {
	case err != nil:
		return 0, nil, err
	case len(pids) != 1 || len(args) > 1:
		return 0, nil, usagef("give one PID and at most one address: fpstack maps PID [ADDR]")
	case len(args) == 0:
		return pids[0], nil, nil
	}
	value, err := strconv.ParseUint(strings.TrimPrefix(strings.ToLower(args[0]), "0x"), 16, 64)
	if err != nil {
		return 0, nil, usagef("%q is not an address; give it in hexadecimal, such as 0x7f3a1c000ff8", args[0])
	}
	return pids[0], &value, nil
}
