package target

import (
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/fpstack/fpstack/internal/access"
	"github.com/fpstack/fpstack/internal/notes"
	"github.com/fpstack/fpstack/ptrace"
)

// Unread collects the threads that gave no stack, by their reason.
type Unread struct {
	Count   int
	reasons []string
	tids    map[string][]int
	noted   map[int]bool
	// Refused is an error of permission, if there was one.
	Refused error
}

// Note records a thread, and returns its reason in words.
func (u *Unread) Note(pid, tid int, err error) string {
	var reason string
	switch {
	case errors.Is(err, ptrace.ErrRunning):
		reason = "running, and --stop never forbids the stop that it takes to read a running thread"
	case errors.Is(err, ptrace.ErrNoStop):
		reason = "did not stop in time; it may be starved of CPU, or busy in the kernel"
	default:
		if errors.Is(err, fs.ErrPermission) {
			u.Refused = err
		}
		reason = access.Explain(pid, err).Error()
	}
	if u.tids == nil {
		u.tids, u.noted = map[string][]int{}, map[int]bool{}
	}
	if !u.noted[tid] {
		u.noted[tid] = true
		if u.tids[reason] == nil {
			u.reasons = append(u.reasons, reason)
		}
		u.tids[reason] = append(u.tids[reason], tid)
		u.Count++
	}
	return reason
}

// Has reports whether a thread has been noted.
func (u *Unread) Has(tid int) bool { return u.noted[tid] }

// Warnings gives a line for each reason.
func (u *Unread) Warnings() []string {
	const listed = 8
	var lines []string
	for _, reason := range u.reasons {
		tids := u.tids[reason]
		list := strings.Trim(fmt.Sprint(tids[:min(len(tids), listed)]), "[]")
		if len(tids) > listed {
			list += " ..."
		}
		lines = append(lines, fmt.Sprintf("could not read %s (%s): %s", notes.Count(len(tids), "thread"), list, reason))
	}
	return lines
}
