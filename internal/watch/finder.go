package watch

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"time"

	"github.com/fpstack/fpstack/internal/access"
	"github.com/fpstack/fpstack/internal/match"
	"github.com/fpstack/fpstack/internal/procfs"
	"github.com/fpstack/fpstack/internal/sampler"
	"github.com/fpstack/fpstack/ptrace"
)

// A finder adds the processes of a name as they come.
type finder struct {
	next    time.Time
	refused map[int]bool // at the last search, so that each is told of once
	waiting bool
}

func (f *finder) find(s *sampler.Sampler, name *regexp.Regexp, say func(string)) {
	// A search reads two files of every process, so it gets a small share of our time: more of it while there is nothing to sample.
	const soonest, rest, restWhileWaiting = 100 * time.Millisecond, 1000, 50
	start, empty := time.Now(), s.Empty()
	if start.Before(f.next) && empty == f.waiting {
		return
	}
	watched, refused := s.PIDs(), map[int]bool{}
	began := ownCPU()
	matches := match.Pattern(name)
	cost := ownCPU() - began
	for _, p := range matches {
		err := p.Refused
		if err == nil && !slices.Contains(watched, p.PID) {
			_, _, err = s.Open(p.PID)
			if err == nil && empty && len(s.PIDs()) == 1 {
				say(fmt.Sprintf("watching %s (pid %d)", p.Name, p.PID))
			}
		}
		if err != nil && !errors.Is(err, ptrace.ErrGone) {
			refused[p.PID] = true
			if !f.refused[p.PID] && empty {
				say(access.Explain(p.PID, err).Error())
			}
		}
	}
	if s.Empty() && !f.waiting {
		say("waiting for a process that matches " + name.String())
	}
	f.refused, f.waiting = refused, s.Empty()
	f.next = start.Add(max(soonest, rest*cost))
	if f.waiting {
		f.next = start.Add(max(soonest, restWhileWaiting*cost))
	}
}

// ownCPU is our own CPU time. Unlike the clock, it does not count a wait for a CPU as a chore's cost.
func ownCPU() time.Duration {
	cpu, _ := procfs.CPUTime(os.Getpid())
	return cpu
}
