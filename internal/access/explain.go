// Package access finds out why a process cannot be traced, and what would fix that.
package access

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/fpstack/fpstack/internal/kernel"
	"github.com/fpstack/fpstack/internal/procfs"
	"github.com/fpstack/fpstack/internal/tracee"
)

// A Result is the outcome of one check.
type Result struct {
	Name    string  `json:"name"`
	Verdict Verdict `json:"verdict"`
	Detail  string  `json:"detail"`
	Fix     string  `json:"fix,omitempty"`
	// Docker is an option of docker run, and Kubernetes a line of a pod's manifest.
	Docker     string `json:"docker,omitempty"`
	Kubernetes string `json:"kubernetes,omitempty"`
}

// A Verdict says how much a check's finding is in the way.
type Verdict string

// The verdicts.
const (
	OK      Verdict = "ok"
	Limited Verdict = "limited" // some targets or threads can be read, and some cannot
	Denied  Verdict = "denied"
)

// Explain turns an error from opening or reading a process into its cause and fix.
func Explain(pid int, err error) error {
	s := survey(pid)
	var suspects []check
	switch {
	case errors.Is(err, kernel.ErrTooOld):
		suspects = []check{checkKernel}
	case errors.Is(err, tracee.ErrForbidden):
		suspects = []check{checkSeccomp}
	case errors.Is(err, tracee.ErrGone), errors.Is(err, procfs.ErrForeign):
		suspects = []check{checkProc, checkProcess}
	case errors.Is(err, fs.ErrPermission):
		suspects = []check{checkProcess, checkUser, checkDumpable, checkCapabilities, checkYama, checkTracer, checkUnseenTracer, blameSecurityModule}
	}
	for _, check := range suspects {
		if r := check(s); r.Verdict != OK {
			return &explained{fmt.Sprintf("%s; %s", r.Detail, r.Fix), err}
		}
	}
	return fmt.Errorf("pid %d: %w", pid, err)
}

// ExplainLaunch is Explain for a child of ours that we could not attach to.
func ExplainLaunch(pid int, err error) error {
	s := survey(pid)
	for _, check := range []check{checkSeccomp, checkYama, checkTracer} {
		if r := check(s); r.Verdict != OK {
			return &explained{fmt.Sprintf("cannot trace the command: %s; %s", r.Detail, r.Fix), err}
		}
	}
	return fmt.Errorf("cannot trace the command: %w; see fpstack doctor", err)
}

// explained keeps the error for errors.Is, and replaces its words.
type explained struct {
	words string
	cause error
}

func (e *explained) Error() string { return e.words }
func (e *explained) Unwrap() error { return e.cause }

// Examine runs every check: of this machine, and of a process unless pid is zero. No process is stopped.
func Examine(pid int) []Result {
	s := survey(pid)
	checks := []check{checkProc, checkKernel, checkOurselves, checkYama, checkSeccomp, tryChild}
	if pid != 0 {
		checks = []check{checkProc, checkKernel, checkProcess, checkUser, checkDumpable, checkCapabilities, checkYama, checkSeccomp, checkTracer, tryProcess}
	}
	var results []Result
	for _, check := range checks {
		r := check(s)
		// The attempt itself tells nothing new once its failure has a cause.
		if r.Name == attempt && r.Verdict == Denied && !Allowed(results) {
			break
		}
		results = append(results, r)
		if r.Verdict == Denied && slices.Contains([]string{"/proc", "kernel", "process"}, r.Name) {
			break
		}
	}
	if Allowed(results) {
		for _, check := range featureChecks {
			results = append(results, check(s))
		}
	}
	return results
}

// Allowed reports whether nothing denies tracing.
func Allowed(results []Result) bool {
	return !slices.ContainsFunc(results, func(r Result) bool { return r.Verdict == Denied })
}
