package sampler

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/fpstack/fpstack/internal/lang"
	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/unwind"
)

// A command is the processes that have one name.
type command struct {
	used  time.Duration // CPU time, by their clocks
	light account       // of the threads that get too few samples for one of their own
	// The ticks that found a thread in these calls, from which it does not come back to its stack.
	execing, exiting int64
}

func (s *Sampler) commandOf(w *process) *command { return s.commandNamed(cmp.Or(w.command, unseen)) }

func (s *Sampler) commandNamed(name string) *command {
	if s.commands[name] == nil {
		s.commands[name] = &command{}
	}
	return s.commands[name]
}

// unseen stands for the name of processes that came and went between two looks.
const unseen = "[short-lived]"

// These are the one frame of CPU time that has no stack. notSampled is what the kernel counts, but no sample stands for.
var notSampled, inExec, inExit = stackless("[not sampled]"), stackless("[in exec]"), stackless("[in exit]")

func stackless(name string) *lang.Site {
	return &lang.Site{Calls: []stack.Frame{{Function: name, Lang: stack.Native}}}
}

// UsedAtLeast gives the kernel's count of the CPU time of all the processes, seen or not.
// If all were seen, the rest is the end of their exits, which came after our last look at their clocks.
func (s *Sampler) UsedAtLeast(total time.Duration, allSeen bool) {
	if allSeen {
		s.Used = max(s.Used, total)
	} else {
		s.addUnseen(total - s.Used)
	}
}

// Reaped gives the kernel's count for those that have exited, seen or not.
func (s *Sampler) Reaped(total time.Duration) { s.addUnseen(total - s.exitedCPU) }

func (s *Sampler) addUnseen(cpu time.Duration) {
	if cpu > 0 {
		s.Used += cpu
		s.commandNamed(unseen).used += cpu
	}
}

// addUnsampled puts in the profile the CPU time that it lacks, under each command's name, and returns how much that is.
func (s *Sampler) addUnsampled() time.Duration {
	if s.session.Options.Thread != nil {
		return 0
	}
	defer s.session.Names.Resolve()
	period := s.clock.period
	for name, c := range s.commands {
		s.countStackless(name, inExec, c.execing)
		s.countStackless(name, inExit, c.exiting)
	}
	missed, lacks := s.Used, map[string]time.Duration{}
	for name, c := range s.commands {
		lacks[name] = c.used
	}
	for _, sample := range s.profile.Profile.Samples {
		missed -= time.Duration(sample.Values[1])
		lacks[sample.Task.Command] -= time.Duration(sample.Values[1])
	}
	// A few periods are lost to rounding, and to the start and the end.
	if s.Unread.Count > 0 || missed < max(4*period, 40*time.Millisecond, s.Used/30) {
		return 0
	}
	// By chance some commands have more than their time, so the others lack more than is missed.
	var total time.Duration
	for _, lack := range lacks {
		total += max(lack, 0)
	}
	var carry float64
	for _, name := range slices.Sorted(maps.Keys(lacks)) {
		carry += float64(max(lacks[name], 0)) / float64(total) * float64(missed) / float64(period)
		if weight := math.Round(carry); weight >= 1 {
			carry -= weight
			s.countStackless(name, notSampled, int64(weight))
		}
	}
	return missed
}

func (s *Sampler) countStackless(command string, site *lang.Site, periods int64) {
	if periods > 0 {
		s.count(s.profile, s.profile.Sample(stack.Task{Command: command}, stack.Running, []lang.Frame{{Site: site}}, unwind.Root), periods)
	}
}
