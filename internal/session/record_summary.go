package session

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/fpstack/fpstack/internal/stack"
)

// finish lets go of the processes, and returns the profile with its notes.
func (s *sampler) finish(elapsed time.Duration) *stack.Profile {
	for _, w := range s.processes {
		s.drop(w, true)
	}
	p := s.tally.finish()
	p.Duration = elapsed
	s.notes.add(s.names.warnings...)
	notes := []string{s.summary(elapsed)}
	if s.clock.kept() < 0.9 && s.taken > 0 {
		notes = append(notes, fmt.Sprintf("could not keep up with %.0f Hz, so samples are weighted by the real time that they stand for",
			1/s.clock.period.Seconds()))
	}
	switch {
	case s.sawUnwanted && !s.sawWanted && s.wall:
		notes = append(notes, fmt.Sprintf("no thread matches --thread %s", s.Thread))
	case s.sawUnwanted && !s.sawWanted:
		notes = append(notes, fmt.Sprintf("no thread that ran matches --thread %s", s.Thread))
	case !s.wall:
		notes = append(notes, s.cpuNotes(p)...)
	}
	p.Notes = slices.Concat(notes, s.unread.warnings(), s.cost.harm(), s.notes, p.Notes)
	return p
}

func (s *sampler) summary(elapsed time.Duration) string {
	line := fmt.Sprintf("%s in %v at %.0f Hz", count(s.taken, "sample"), brief(elapsed), s.clock.kept()/s.clock.period.Seconds())
	if share, otherwise := s.tally.whole(); otherwise != "" {
		line += fmt.Sprintf("; %.1f%% whole stacks (else mostly: %s)", math.Floor(1000*share)/10, otherwise)
	} else if s.taken > 0 {
		line += "; 100% whole stacks"
	}
	if s.cost.stops == 0 {
		return line + "; no thread was paused"
	}
	return line + fmt.Sprintf("; paused %v in all, at most %v at once", brief(s.cost.paused), brief(s.cost.longest))
}

// cpuNotes accounts for the time that a CPU profile does not show.
func (s *sampler) cpuNotes(p *stack.Profile) (notes []string) {
	if s.queued > max(s.used, p.Duration/2) {
		notes = append(notes, fmt.Sprintf("short of CPUs: its threads ran for %v, and waited %v for a turn", brief(s.used), brief(s.queued)))
	} else if mostlyWaited(s.used, p.Duration) && len(s.waits.profile.Samples) > 0 {
		p.Waits = &s.waits.profile
		p.Waits.Title, p.Waits.Start, p.Waits.Duration = p.Title, p.Start, p.Duration
		notes = append(notes, fmt.Sprintf("the program mostly waited: the kernel counts %v of CPU time; --mode wall counts waiting too", brief(s.used)))
	}
	var sampled time.Duration
	for _, sample := range p.Samples {
		sampled += time.Duration(sample.Values[1])
	}
	// Less than this is within the error of sampling.
	expected := float64(s.used) / float64(s.clock.period)
	if missed := s.used - sampled; s.Thread == nil && s.unread.count == 0 && missed > s.used/5 &&
		float64(missed)/float64(s.clock.period) > 4*math.Sqrt(expected)+4 {
		notes = append(notes, fmt.Sprintf("%v of the %v of CPU time is not in the profile: it went to bursts, threads or processes too short to catch",
			brief(missed), brief(s.used)))
	}
	if s.taken == 0 && p.Waits == nil && p.Duration < 10*s.clock.period {
		notes = append(notes, "it ended before a sample was taken; give it more work, or raise -F")
	}
	return notes
}
