package trace

import (
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/fpstack/fpstack/internal/follow"
	"github.com/fpstack/fpstack/internal/jobs"
	"github.com/fpstack/fpstack/internal/probe/engine"
	"github.com/fpstack/fpstack/internal/probe/helper"
	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/internal/tracee"
)

// A Collector makes a profile of the hits. It is called from the tracing thread.
type Collector interface {
	// Start comes before the probes are armed. The profile has a title, and gets its start once they are.
	Start(r *Reader, title string) *stack.Profile
	Hit(*engine.Hit)
	// Execed says that a process's memory is gone, though the process is not.
	Execed(pid int)
	// Exited says that a process has ended or been let go. An exec is not told of in this way.
	Exited(pid int)
	// Tick is the time for work that no thread need wait for. It reports whether more hits are wanted.
	Tick() (more bool)
	// Finish returns the profile, with its first notes, and what has gone wrong without spoiling it.
	Finish(*engine.Outcome) (*stack.Profile, error)
}

// An observer stands between the engine and a collector, and does what the user's signals ask.
type observer struct {
	*Reader
	collector Collector
	profile   *stack.Profile
	options   *Options
	front     *helper.Front
	job       *jobs.Job
	command   int   // the PID of the launched command, or 0
	ended     []int // the processes whose last thread has, unless that turns out to be an exec

	// Messages are written by a goroutine, since a reader that has stopped must not hold up the target.
	messages chan string
	said     []string
	writer   sync.WaitGroup
}

func newObserver(front *helper.Front, options *Options, collector Collector) *observer {
	const mostMessages = 20
	o := &observer{Reader: newReader(options), collector: collector, options: options, front: front, messages: make(chan string, mostMessages)}
	o.writer.Go(func() {
		for line := range o.messages {
			options.Say(line)
		}
	})
	return o
}

// Armed implements [engine.Observer].
func (o *observer) Armed() {
	o.profile.Start = time.Now()
	if o.command == 0 {
		o.say("tracing " + o.profile.Title + "; Ctrl-C ends it")
	}
}

// Hit implements [engine.Observer].
func (o *observer) Hit(hit *engine.Hit) { o.collector.Hit(hit) }

// Resumed implements [engine.Observer].
func (o *observer) Resumed() bool {
	o.refreshNames()
	for _, pid := range o.ended {
		o.collector.Exited(pid)
	}
	o.ended = o.ended[:0]
	overdue := o.options.Duration > 0 && time.Since(o.profile.Start) >= o.options.Duration
	return o.collector.Tick() && !overdue && o.job.Ending() == 0 && !o.front.Gone()
}

// Signalled implements [engine.Observer].
func (o *observer) Signalled(pid, tid int, signal unix.Signal) {
	o.job.Saw(signal)
	if pid == o.command && jobs.Stops(signal) && tracee.Sender(tid) == pid && follow.DispositionOf(tid, signal) == follow.Stops && o.front.Follows(signal) {
		o.front.Suspend()
	}
}

// Execed implements [engine.Observer].
func (o *observer) Execed(pid int) {
	o.drop(pid)
	o.ended = slices.DeleteFunc(o.ended, func(ended int) bool { return ended == pid })
	o.collector.Execed(pid)
}

// Exited implements [engine.Observer].
func (o *observer) Exited(pid, tid int, last bool) {
	o.Reader.Exited(pid, tid, last)
	if last {
		o.ended = append(o.ended, pid)
	}
}

// Warn implements [engine.Observer].
func (o *observer) Warn(line string) {
	if !o.say(line) {
		o.notes.Add(line)
	}
}

// say tells the user a line, once. It reports false if that cannot be done now.
func (o *observer) say(line string) bool {
	if slices.Contains(o.said, line) {
		return true
	}
	if o.options.Say == nil || len(o.said) == cap(o.messages) {
		return false
	}
	o.said = append(o.said, line)
	o.messages <- line
	return true
}

// finish lets go of the processes, and returns the profile with all its notes.
func (o *observer) finish(outcome *engine.Outcome) (*stack.Profile, error) {
	o.profile.Duration = time.Since(o.profile.Start)
	for pid := range o.processes {
		o.drop(pid)
	}
	p, err := o.collector.Finish(outcome)
	close(o.messages)
	o.writer.Wait()
	o.notes.Add(o.Session.Names.Warnings...)
	p.Notes = slices.Concat(p.Notes, costs(outcome), o.notes)
	return p, err
}
