// Package trace takes a stack at each hit of a probe.
package trace

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/fpstack/fpstack/internal/jobs"
	"github.com/fpstack/fpstack/internal/launch"
	"github.com/fpstack/fpstack/internal/probe"
	"github.com/fpstack/fpstack/internal/probe/engine"
	"github.com/fpstack/fpstack/internal/probe/helper"
	"github.com/fpstack/fpstack/internal/procfs"
	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/internal/target"
)

// Options say what to probe, and what to do with the hits.
type Options struct {
	Target      target.Options
	Probes      []*probe.Probe
	Breakpoints engine.Policy
	Wait        bool // for a probe that matches nothing in a PID yet

	Commands func(name string) bool // nil for all
	Most     int                    // hits; zero for no limit
	Duration time.Duration          // zero for as long as the target lives
	Sum      string                 // the argument that hits are weighted by, or ""
	Timeline bool

	// Event, if set, gets each hit in place of the profile, until it returns an error.
	// It and Say are called from other goroutines, so the target need not wait for them.
	Event func(hit *stack.Hit, more bool) error
	// Say, if set, gets what cannot wait for the profile's notes.
	Say func(string)
}

// A Tracing is the outcome of [Run].
type Tracing struct {
	Profile *stack.Profile // with no samples if there were events
	// Failure is what went wrong without spoiling the profile.
	Failure error
	// Wait returns the launched command's exit status. It is nil for PIDs.
	Wait func() int
}

// Run probes a target until it ends, a limit is reached, a signal tells us to end, or the front end dies.
func Run(front *helper.Front, spec target.Spec, options Options) (*Tracing, error) {
	if options.Event != nil {
		options.Target.Symbols.Offline = true // the target would wait for the download
	}
	return Collect(front, spec, options, &counter{options: &options})
}

// Collect is Run with another use for the hits.
func Collect(front *helper.Front, spec target.Spec, options Options, collector Collector) (*Tracing, error) {
	t := newObserver(front, &options, collector)
	defer t.Session.Close()
	t.profile = collector.Start(t.Reader, traceTitle(spec, options.Probes))
	run := engine.Options{
		PIDs: spec.PIDs, Follow: options.Target.Follow, Wait: options.Wait,
		Probes: options.Probes, Policy: options.Breakpoints, Modules: t.Session.Modules, Observer: t,
	}
	var stopped func() bool
	if len(spec.Command) > 0 {
		var err error
		if run.Child, err = launch.Start(spec.Command); err != nil {
			return nil, err
		}
		t.command, run.Follow, stopped = run.Child.PID, true, func() bool { return false }
	}
	t.job = jobs.Catch(stopped)
	var outcome engine.Outcome
	err := front.Leave()
	if err == nil {
		outcome, err = engine.Run(run)
	}
	profile, failure := t.finish(&outcome)
	if run.Child != nil && err == nil {
		err = run.Child.ExecError()
	}
	if err != nil {
		return nil, err
	}
	tracing := &Tracing{Profile: profile, Failure: cmp.Or(failure, outcome.Unmatched)}
	if run.Child != nil {
		if signal := t.job.Ending(); signal != 0 && !outcome.Exited {
			profile.Notes = append(profile.Notes, run.Child.LeftRunning(signal))
		}
		tracing.Wait = func() int { return t.await(run.Child, &outcome) }
	}
	return tracing, nil
}

func traceTitle(spec target.Spec, probes []*probe.Probe) string {
	var places, processes []string
	for _, p := range probes {
		places = append(places, p.Where)
	}
	for _, pid := range spec.PIDs {
		stat, _ := procfs.ReadStat(pid)
		processes = append(processes, fmt.Sprintf("%s (pid %d)", stat.Name, pid))
	}
	return strings.Join(places, ", ") + " in " + strings.Join(processes, ", ") + strings.Join(spec.Command, " ")
}

// await stands in for the command until it ends.
func (t *observer) await(child *launch.Child, outcome *engine.Outcome) int {
	for status, ended := outcome.Status, outcome.Exited; ; status, ended = child.Poll() {
		if signal := t.job.Ending(); ended || t.front.Gone() {
			return status
		} else if signal != 0 {
			return 128 + int(signal)
		}
		// The command is looked at last, since fg may have continued both after the stop that we heard of.
		if signal := child.NewStop(); jobs.Stops(signal) && t.front.Follows(signal) && procfs.ReadState(child.PID) == 'T' {
			t.front.Suspend()
		}
		time.Sleep(10 * time.Millisecond)
	}
}
