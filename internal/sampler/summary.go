package sampler

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/fpstack/fpstack/internal/kernel"
	"github.com/fpstack/fpstack/internal/notes"
	"github.com/fpstack/fpstack/internal/procfs"
	"github.com/fpstack/fpstack/internal/stack"
)

// Finish lets go of the processes, and returns the profile with its notes.
func (s *Sampler) Finish(elapsed time.Duration) *stack.Profile {
	for _, w := range s.processes {
		if cpu, exists := procfs.CPUTime(w.pid); exists && w.handle != nil {
			s.noteCPU(w, cpu)
		}
		s.drop(w, true)
	}
	return s.conclude(elapsed)
}

func (s *Sampler) conclude(elapsed time.Duration) *stack.Profile {
	for _, c := range s.commands {
		s.settle(&c.light)
	}
	p := s.profile.Finish()
	p.Duration = elapsed
	s.Notes.Add(s.session.Names.Warnings...)
	quality := s.quality() // of what was sampled, before the time that was not is added
	var lines []string
	if s.clock.kept() < 0.9 && s.Taken > 0 {
		lines = append(lines, fmt.Sprintf("could not keep up with %.0f Hz, so samples are weighted by the real time that they stand for",
			1/s.clock.period.Seconds()))
	}
	switch {
	case s.sawUnwanted && !s.sawWanted && s.options.Wall:
		lines = append(lines, fmt.Sprintf("no thread matches --thread %s", s.session.Options.Thread))
	case s.sawUnwanted && !s.sawWanted:
		lines = append(lines, fmt.Sprintf("no thread that ran matches --thread %s", s.session.Options.Thread))
	case !s.options.Wall:
		lines = append(lines, s.cpuNotes(p)...)
	}
	p.Notes = slices.Concat([]string{s.amount(p) + quality}, lines, s.Unread.Warnings(), s.session.Cost.Harm(), s.Notes, p.Notes)
	return p
}

// amount gives the samples that were taken and, if it differs, the count that reports show for them.
func (s *Sampler) amount(p *stack.Profile) string {
	line := fmt.Sprintf("%s in %v at %.0f Hz", notes.Count(s.Taken, "sample"), notes.Brief(p.Duration), s.clock.kept()/s.clock.period.Seconds())
	var periods int64
	for _, sample := range p.Samples {
		periods += sample.Values[0]
	}
	if periods != int64(s.Taken) {
		line += fmt.Sprintf(", weighted to count as %d", periods)
	}
	return line
}

func (s *Sampler) quality() (line string) {
	if share, otherwise := s.profile.Whole(); otherwise != "" {
		line += fmt.Sprintf("; %.1f%% whole stacks (else mostly: %s)", math.Floor(1000*share)/10, otherwise)
	} else if s.Taken > 0 {
		line += "; 100% whole stacks"
	}
	if s.session.Cost.Stops == 0 {
		return line + "; no thread was paused for a sample"
	}
	return line + fmt.Sprintf("; paused %v in all, at most %v at once", notes.Brief(s.session.Cost.Paused), notes.Brief(s.session.Cost.Longest))
}

// cpuNotes accounts for the time that a CPU profile does not show.
func (s *Sampler) cpuNotes(p *stack.Profile) (lines []string) {
	starved := time.Duration(s.runnableSlots) * s.clock.period
	if queued := max(s.queued, starved-s.Used); queued > max(s.Used, p.Duration/2) {
		lines = append(lines, fmt.Sprintf("short of CPUs: its threads ran for %v, and waited %v for a turn", notes.Brief(s.Used), notes.Brief(queued)))
	} else if MostlyWaited(s.Used, p.Duration) && len(s.waits.Profile.Samples) > 0 {
		s.addWaits(p)
		lines = append(lines, fmt.Sprintf("the program mostly waited: the kernel counts %v of CPU time; --mode wall counts waiting too", notes.Brief(s.Used)))
	} else if MostlyWaited(s.Used, p.Duration) && !kernel.HasSyscallFile() {
		lines = append(lines, "the program mostly waited; --mode wall shows where")
	}
	if s.options.AlwaysWaits && len(s.waits.Profile.Samples) > 0 {
		s.addWaits(p)
	}
	if missed := s.addUnsampled(); missed > 0 {
		cause, cure := "bursts, threads or processes too short to catch", ""
		if time.Duration(s.outranked)*s.clock.period > missed/2 {
			cause, cure = "threads that the scheduler would not let fpstack preempt", "; if busy programs share its session, run it under setsid -w"
		}
		lines = append(lines, fmt.Sprintf("%v of the %v of CPU time went to %s, and is shown as %s%s",
			notes.Brief(missed), notes.Brief(s.Used), cause, notSampled.Calls[0].Function, cure))
	}
	if s.Taken == 0 && p.Waits == nil && p.Duration < 10*s.clock.period {
		lines = append(lines, "it ended before a sample was taken; give it more work, or raise -F")
	}
	return lines
}

func (s *Sampler) addWaits(p *stack.Profile) {
	p.Waits = &s.waits.Profile
	p.Waits.Title, p.Waits.Start, p.Waits.Duration = p.Title, p.Start, p.Duration
}
