package engine

import (
	"fmt"
	"slices"

	"github.com/fpstack/fpstack/internal/kernel"
	"github.com/fpstack/fpstack/internal/probe"
	"github.com/fpstack/fpstack/internal/procfs"
)

// Unpatched is the places that could not be patched, by reason.
type Unpatched []Places

// Places is some that have one reason.
type Places struct {
	Reason string
	Names  []string
}

func (u *Unpatched) add(name string, cause error) {
	i := slices.IndexFunc(*u, func(p Places) bool { return p.Reason == cause.Error() })
	if i < 0 {
		i, *u = len(*u), append(*u, Places{Reason: cause.Error()})
	}
	if places := &(*u)[i]; !slices.Contains(places.Names, name) {
		places.Names = append(places.Names, name)
	}
}

// ErrNeedsBreakpoint is the advice for a place that is refused.
var ErrNeedsBreakpoint error = breakpointAdvice{}

type breakpointAdvice struct{}

func (breakpointAdvice) Error() string {
	if !kernel.CanSetBreakpoints() {
		return "this kernel allows no breakpoints, as in a gVisor sandbox"
	}
	return "--breakpoints auto allows a breakpoint, of which the target dies if all of fpstack's processes are killed"
}

// fallBack readies a space for a breakpoint. cause is why there is no patch, or nil if none was wanted.
func (e *engine) fallBack(t *task, name string, cause error) error {
	if e.Policy == PatchOnly {
		return e.refuse(name, cause)
	}
	err := e.prepareTraps(t)
	if err == nil && cause != nil && name != "" {
		e.Fallbacks.add(name, cause)
	}
	return err
}

func (e *engine) refuse(name string, cause error) error {
	if name != "" {
		e.Refused.add(name, cause)
	}
	return fmt.Errorf("%w; %w", cause, ErrNeedsBreakpoint)
}

// refuseSpace gives up all the probes of a task's space but those on system calls.
func (e *engine) refuseSpace(t *task, cause error) {
	e.takeOut(t.space(), t)
	stat, _ := procfs.ReadStat(t.PID)
	err := fmt.Errorf("cannot probe inside %s: %w", stat.Name, e.refuse(stat.Name, cause))
	for _, p := range e.probes {
		if p.Kind != probe.Syscall {
			e.fail(p, err)
		}
	}
	if !e.halting || e.Wait { // otherwise the trace fails, or its summary says so
		e.warn("%v", err)
	}
}
