// Package dump reads every thread of some processes once, explains them, and returns plain data.
package dump

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/fpstack/fpstack/internal/access"
	"github.com/fpstack/fpstack/internal/core"
	"github.com/fpstack/fpstack/internal/diagnose"
	"github.com/fpstack/fpstack/internal/elfview"
	"github.com/fpstack/fpstack/internal/snapshot"
	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/internal/target"
	"github.com/fpstack/fpstack/ptrace"
)

// Live dumps running processes. If only some of them can be read, it returns both their dump and an error.
func Live(pids []int, options target.Options, plan target.Plan) (*stack.Dump, error) {
	if err := options.CheckLive(); err != nil {
		return nil, err
	}
	began := time.Now()
	session := target.NewSession(options)
	defer session.Close()
	asked := len(pids)
	if options.Follow {
		pids = append(slices.Clone(pids), target.Descendants(pids)...)
	}
	var taken []*target.Snapshot
	var failures []error
	var skipped []string
	seen := map[int]bool{}
	for i, pid := range pids {
		s, err := session.Snapshot(pid, plan)
		switch {
		case err == nil:
			defer s.Close()
			if !seen[s.Process.PID] { // two of its threads may have been named
				seen[s.Process.PID], taken = true, append(taken, s)
			}
		case i < asked:
			failures = append(failures, access.Explain(pid, err))
		case !errors.Is(err, ptrace.ErrGone):
			skipped = append(skipped, "left out a descendant: "+access.Explain(pid, err).Error())
		}
	}
	if len(taken) == 0 {
		return nil, errors.Join(failures...)
	}
	taken[0].Process.Warnings = append(taken[0].Process.Warnings, skipped...)
	dump := conclude(taken, &options)
	dump.Time = began
	dump.Host, _ = os.Hostname()
	return dump, errors.Join(failures...)
}

// Core dumps a core file.
func Core(path string, options target.Options) (dump *stack.Dump, err error) {
	// The core is mapped, and the program's next crash may be overwriting it.
	if fault := elfview.Guard(func() { dump, err = readCore(path, options) }); fault != nil {
		return nil, fmt.Errorf("%s: %w; try again, on a copy", path, fault)
	}
	return dump, err
}

func readCore(path string, options target.Options) (*stack.Dump, error) {
	file, err := core.Open(path, core.Options{Exe: options.Symbols.Exe, Sysroot: options.Symbols.Sysroot})
	if err != nil {
		return nil, err
	}
	defer file.Close()
	session := target.NewSession(options)
	defer session.Close()
	s := session.CoreSnapshot(file)
	s.Process.Core = path
	return conclude([]*target.Snapshot{s}, &options), nil
}

// conclude names and explains processes that are still open, now that all are captured.
func conclude(taken []*target.Snapshot, options *target.Options) *stack.Dump {
	processes := make([]*snapshot.Process, len(taken))
	for i, s := range taken {
		s.Process.ScanHeap, s.Process.Progress = options.ScanHeap, options.Symbols.Progress
		s.Name()
		processes[i] = &s.Process
	}
	diagnose.Explain(processes)
	dump := &stack.Dump{Schema: stack.Schema}
	for _, p := range processes {
		if p.Live() && !options.Follow {
			mentionChildren(p, processes)
		}
		dump.Processes = append(dump.Processes, publish(p, options.Regs))
	}
	return dump
}
