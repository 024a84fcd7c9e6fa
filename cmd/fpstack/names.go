package main

import (
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"github.com/fpstack/fpstack/internal/access"
	"github.com/fpstack/fpstack/internal/match"
	"github.com/fpstack/fpstack/internal/notes"
	"github.com/fpstack/fpstack/internal/printable"
)

// byName returns the PIDs of the processes that a name has found. text is what the user gave.
func (f *targetFlags) byName(found []match.Process, text string) ([]int, error) {
	traceable := match.Traceable(found)
	switch {
	case len(found) == 0:
		return nil, fmt.Errorf("no process matches %s", text)
	case len(traceable) == 0:
		return nil, access.Explain(found[0].PID, found[0].Refused)
	case f.oneFamily && !match.OneFamily(traceable), f.single && len(traceable) > 1:
		return nil, usagef("%s matches %s; choose with -p:%s", text, notes.Count(len(traceable), "separate program"), listed(traceable))
	}
	var pids []int
	for _, p := range traceable {
		pids = append(pids, p.PID)
	}
	return pids, nil
}

func listed(processes []match.Process) (lines string) {
	const most = 20
	for _, p := range processes[:min(len(processes), most)] {
		lines += fmt.Sprintf("\n  %d %s", p.PID, printable.Text(p.Name))
	}
	if len(processes) > most {
		lines += fmt.Sprintf("\n  and %d more", len(processes)-most)
	}
	return lines
}

// withNamed returns the PIDs that were given, and those that --name finds now.
func (f *targetFlags) withNamed(cmd *cobra.Command, words []string) ([]int, error) {
	pids, err := parsePIDs(cmd, slices.Concat(f.pids, words))
	if err != nil || f.name.Regexp == nil || f.waits {
		return pids, err
	}
	named, err := f.byName(match.Pattern(f.name.Regexp), "--name "+f.name.String())
	return append(pids, slices.DeleteFunc(named, func(pid int) bool { return slices.Contains(pids, pid) })...), err
}
