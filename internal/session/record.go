package session

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/fpstack/fpstack/internal/access"
	"github.com/fpstack/fpstack/internal/jobs"
	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/internal/tracee"
	"github.com/fpstack/fpstack/ptrace"
)

// RecordOptions say how to sample. Their callbacks are called while no thread
// of the target is held, and sampling waits for them.
type RecordOptions struct {
	Options
	Frequency int           // in hertz
	Duration  time.Duration // zero for as long as the target lives
	Wall      bool          // count every thread all the time, and not only on a CPU
	Timeline  bool

	// Live, if set, gets a profile of each second's samples.
	Live func(*stack.Profile)
	// Progress, if set, is called a few times a second.
	Progress func(elapsed time.Duration, samples int)

	// The rest is for a launched command.

	// NoAttach seizes threads for each sample, as for a PID. Crashes then give no report.
	NoAttach bool
	// DumpAfter is when to dump the whole tree, if it is still running, and Kill ends it then.
	DumpAfter time.Duration
	Kill      bool
	// Dumped gets that dump, and the report of a child that crashes.
	Dumped func(*stack.Dump)
	// Warn, if set, is told at once of what being attached does to the command.
	Warn func(string)
}

// A Recording is the outcome of [Record].
type Recording struct {
	Profile *stack.Profile
	// Crash is the report of the launched command's own crash.
	Crash *stack.Dump
	// Wait returns the launched command's exit status, once it has one or a signal has
	// told us to leave it running. It is nil for PIDs.
	Wait func() int

	killed bool // we dumped and ended the command
}

// DumpSaysAll reports whether the profile would only be noise beside a dump: that
// of a command that crashed at once, or of one that was killed for waiting too long.
func (r *Recording) DumpSaysAll() bool {
	const moment = 250 * time.Millisecond
	p := r.Profile
	return r.Crash != nil && p.Duration <= moment || r.killed && (p.Waits != nil || len(p.Samples) == 0)
}

// Record samples a target until it ends, the time is up, the context is done, or we get a signal to end.
func Record(ctx context.Context, target Target, options RecordOptions) (*Recording, error) {
	r := &recorder{sampler: newSampler(&options), ctx: ctx, options: &options}
	defer r.close()
	if len(target.Command) > 0 {
		return r.launch(target.Command)
	}
	var titles []string
	for _, pid := range target.PIDs {
		w, err := r.attachTo(pid)
		if err != nil {
			return nil, access.Explain(pid, err)
		}
		titles = append(titles, fmt.Sprintf("%s (pid %d)", w.command, w.pid))
	}
	r.job = jobs.Catch(nil)
	r.start(strings.Join(titles, ", "))
	r.fromOutside(func() bool { return len(r.processes) == 0 })
	elapsed := r.elapsed()
	r.job.Release()
	if r.taken == 0 && r.unread.refused != nil {
		return nil, access.Explain(target.PIDs[0], r.unread.refused)
	}
	if !r.Follow && mostlyWaited(r.used, elapsed) {
		if below := len(descendants(target.PIDs)); below > 0 {
			r.notes.add(fmt.Sprintf("not sampled: its %s; -f takes them too", count(below, "descendant")))
		}
	}
	return &Recording{Profile: r.finish(elapsed)}, nil
}

// A recorder drives a sampler, and decides when it ends.
type recorder struct {
	*sampler
	ctx     context.Context
	options *RecordOptions
	job     *jobs.Job

	discovering            throttle
	lastLive, lastProgress time.Duration
}

// attachTo watches a process that the user named, and fails now if it cannot be read.
func (r *recorder) attachTo(id int) (*watched, error) {
	l, err := r.open(id)
	if err != nil {
		return nil, err
	}
	defer l.process.Close()
	threads, err := l.process.Threads()
	if err == nil {
		if _, err = threads[len(threads)-1].Blocked(); errors.Is(err, ptrace.ErrGone) {
			err = nil
		}
	}
	if err != nil {
		return nil, err
	}
	w := r.watch(l.PID, false)
	if w.process == nil {
		err = w.open()
	}
	return w, err
}

// fromOutside samples without staying attached: a thread is seized only for its sample.
func (r *recorder) fromOutside(ended func() bool) {
	midTick := false
	ptrace.Trace(func(tracer *ptrace.Tracer) bool {
		if !midTick {
			if ended() || r.over() {
				return false
			}
			if r.Follow {
				r.discovering.run(20, r.discover)
			}
			tracee.Doze(time.Until(r.nextLook()))
			if !r.begin() {
				return true
			}
		}
		r.stop = tracer.Stop
		midTick = r.step()
		return true
	})
}

// discover watches the descendants that have come since it last ran.
func (r *recorder) discover() {
	var pids []int
	for _, w := range r.processes {
		pids = append(pids, w.pid)
	}
	for _, pid := range descendants(pids) {
		r.watch(pid, r.clock.ticks > 0)
	}
}

// nextLook is the time of the next tick, or sooner at a low rate, so that we still answer promptly.
func (r *recorder) nextLook() time.Time {
	const promptly = 20 * time.Millisecond
	if soon := time.Now().Add(promptly); soon.Before(r.clock.next) {
		return soon
	}
	return r.clock.next
}

// over does what is due between two ticks, and reports whether the run is over.
func (r *recorder) over() bool {
	if r.job.Suspend() {
		r.clock.skip(time.Now())
	}
	o, elapsed := r.options, r.elapsed()
	if o.Progress != nil && elapsed-r.lastProgress > 250*time.Millisecond {
		r.lastProgress = elapsed
		o.Progress(elapsed, r.taken)
	}
	if o.Live != nil && elapsed-r.lastLive >= time.Second {
		p := r.tally.fresh()
		p.Start, p.Duration, p.Notes = p.Start.Add(r.lastLive), elapsed-r.lastLive, r.unread.warnings()
		r.lastLive = elapsed
		o.Live(p)
		r.clock.skip(time.Now()) // naming can take long, and no one sample should stand for all that time
	}
	return r.job.Ending() != 0 || r.ctx.Err() != nil || o.Duration > 0 && elapsed >= o.Duration
}
