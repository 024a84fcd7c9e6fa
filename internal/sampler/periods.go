package sampler

import (
	"iter"

	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/internal/symbolize"
	"github.com/fpstack/fpstack/internal/target"
	"github.com/fpstack/fpstack/ptrace"
)

// Rotate returns the profile so far, and starts another. With renew, it also empties the session's
// caches, which hold every file that was ever seen; no frame of an earlier reading is valid afterwards.
func (s *Sampler) Rotate(renew bool) *stack.Profile {
	for _, w := range s.processes {
		for _, t := range w.threads {
			s.settle(&t.account)
			t.standing = standing{}
		}
		if renew && w.live != nil {
			s.Notes.Add(w.live.Program.Finish()...)
			w.live = nil
		}
	}
	p := s.conclude(s.Elapsed())
	s.session.NextProfile()
	if renew {
		s.session.Renew()
	}
	s.Taken, s.Used, s.queued, s.runnableSlots, s.Unread, s.Notes = 0, 0, 0, 0, target.Unread{}, nil
	s.outranked = 0
	clear(s.commands)
	s.newProfiles()
	s.profile.Profile.Title, s.profile.Profile.Start = p.Title, p.Start.Add(p.Duration)
	s.Skip() // naming can take long
	return p
}

// ModulesSeen is how many files the session has named frames in since it was renewed.
func (s *Sampler) ModulesSeen() int { return s.session.ModulesSeen() }

// NewSymbolizer returns one for another profile of the same processes.
func (s *Sampler) NewSymbolizer() *symbolize.Symbolizer { return s.session.NewSymbolizer() }

// Ticks is how many there have been.
func (s *Sampler) Ticks() int64 { return s.clock.ticks }

// A Thread is one that a sampler knows, for a caller that wants a closer look between two ticks.
type Thread struct {
	sampler *Sampler
	thread  *thread
}

// Threads yields those that pass the --thread filter, or may.
func (s *Sampler) Threads() iter.Seq[Thread] {
	return func(yield func(Thread) bool) {
		for _, w := range s.processes {
			for _, t := range w.threads {
				if !t.gone && (t.wanted || t.statusAt.IsZero()) && !yield(Thread{s, t}) {
					return
				}
			}
		}
	}
}

// TID returns the thread's ID.
func (t Thread) TID() int { return t.thread.tid() }

// Task returns its IDs and names.
func (t Thread) Task() stack.Task { return t.thread.task() }

// Activity returns the scheduler's account of it at the last tick.
func (t Thread) Activity() ptrace.Activity { return t.thread.seen }

// Blocked reports whether the last Read found it blocked.
func (t Thread) Blocked() bool { return t.thread.reader.Blocked }

// Read returns its stack, which is valid until the next reading, and its state as a sample has it.
func (t Thread) Read(stop target.Stopper) (*target.Reading, string, error) {
	s := t.sampler
	s.stop = stop
	if t.thread.gone || !s.selects(t.thread) {
		return nil, "", target.ErrUnwanted
	}
	if err := s.read(t.thread, target.PeekFirst); err != nil {
		return nil, "", err
	}
	return &s.reading, s.state(t.thread), nil
}
