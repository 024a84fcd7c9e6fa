// Package record samples PIDs or a launched command: it drives a sampler, and decides when to end.
package record

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/fpstack/fpstack/internal/access"
	"github.com/fpstack/fpstack/internal/jobs"
	"github.com/fpstack/fpstack/internal/notes"
	"github.com/fpstack/fpstack/internal/procfs"
	"github.com/fpstack/fpstack/internal/sampler"
	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/internal/target"
	"github.com/fpstack/fpstack/internal/tracee"
	"github.com/fpstack/fpstack/ptrace"
)

// Options say how to sample. Their callbacks are called while no thread
// of the target is held, and sampling waits for them.
type Options struct {
	Target   target.Options
	Sampling sampler.Options
	Duration time.Duration // zero for as long as the target lives

	// Live, if set, gets a profile of each second's samples.
	Live func(*stack.Profile)
	// Progress, if set, is called a few times a second.
	Progress func(elapsed time.Duration, samples int)

	// Supervise, if set, is called between ticks. It returns how soon it wants its next turn.
	Supervise func(*Control) time.Duration
	// Outlast goes on when no process is left, for a supervisor that adds more.
	Outlast bool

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

// A Recording is the outcome of [Run].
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

// Run samples a target until it ends, the time is up, the context is done, or we get a signal to end.
func Run(ctx context.Context, spec target.Spec, options Options) (*Recording, error) {
	if err := options.Target.CheckLive(); err != nil {
		return nil, err
	}
	session := target.NewSession(options.Target)
	defer session.Close()
	r := &recorder{ctx: ctx, options: &options, session: session, sampler: sampler.New(session, options.Sampling)}
	if len(spec.Command) > 0 {
		return r.recordCommand(spec.Command)
	}
	return r.recordPIDs(spec.PIDs)
}

type recorder struct {
	ctx     context.Context
	options *Options
	session *target.Session
	sampler *sampler.Sampler
	job     *jobs.Job
	command command // zero for PIDs

	discovering            target.Throttle
	lastLive, lastProgress time.Duration
	superviseAt            time.Time
}

func (r *recorder) recordPIDs(pids []int) (*Recording, error) {
	s := r.sampler
	var titles []string
	for _, id := range pids {
		pid, command, err := s.Open(id)
		if err != nil {
			return nil, access.Explain(id, err)
		}
		titles = append(titles, fmt.Sprintf("%s (pid %d)", command, pid))
	}
	r.job = jobs.Catch(nil)
	s.Start(strings.Join(titles, ", "))
	before := reapedCPU(pids)
	r.fromOutside(func() bool { return s.Empty() && !r.options.Outlast })
	if r.options.Target.Follow {
		s.Reaped(reapedCPU(pids) - before)
	}
	elapsed := s.Elapsed()
	r.job.Release()
	if s.Taken == 0 && s.Unread.Refused != nil && r.options.Supervise == nil {
		return nil, access.Explain(pids[0], s.Unread.Refused)
	}
	if !r.options.Target.Follow && sampler.MostlyWaited(s.Used, elapsed) {
		if below := len(target.Descendants(pids)); below > 0 {
			s.Notes.Add(fmt.Sprintf("not sampled: its %s; -f takes them too", notes.Count(below, "descendant")))
		}
	}
	return &Recording{Profile: r.finish(elapsed)}, nil
}

// reapedCPU is the CPU time of the descendants that these processes have waited for.
func reapedCPU(pids []int) (total time.Duration) {
	for _, pid := range pids {
		stat, _ := procfs.ReadProcessStat(pid)
		total += stat.Children
	}
	return total
}

// fromOutside samples without staying attached: a thread is seized only for its sample.
func (r *recorder) fromOutside(ended func() bool) {
	midTick := false
	ptrace.Trace(func(tracer *ptrace.Tracer) bool {
		if !midTick {
			if ended() || r.over() {
				return false
			}
			if r.options.Target.Follow {
				r.discoverIfDue()
			}
			r.supervise(tracer.Stop, target.Plan{})
			sleep(time.Until(r.nextLook()))
			if !r.sampler.Begin() {
				return true
			}
		}
		midTick = r.sampler.Step(tracer.Stop)
		return true
	})
}

// sleep tells Go's scheduler only of a long sleep. Its monitor would otherwise wake a hundred times a second meanwhile.
func sleep(d time.Duration) {
	const long = 25 * time.Millisecond
	if d > long {
		tracee.Sleep(d)
	} else {
		tracee.RawSleep(d)
	}
}

// discover watches the descendants that have come since it last ran.
func (r *recorder) discoverIfDue() {
	rest := time.Duration(20)
	if r.options.Supervise != nil { // it is left on, and must cost little
		rest = 1000
	}
	r.discovering.Run(rest, r.discover)
}

func (r *recorder) discover() {
	for _, pid := range target.Descendants(r.sampler.PIDs()) {
		r.sampler.WatchRunning(pid)
	}
}

// nextLook is the time of the next tick, or sooner at a low rate, so that we still answer promptly.
func (r *recorder) nextLook() time.Time {
	const promptly = 20 * time.Millisecond
	soon, tick := time.Now().Add(promptly), r.sampler.NextTick()
	if r.options.Supervise != nil {
		soon = r.superviseAt
	}
	if soon.Before(tick) {
		return soon
	}
	return tick
}

// over does what is due between two ticks, and reports whether the run is over.
func (r *recorder) over() bool {
	o, s := r.options, r.sampler
	if r.job.Suspend() {
		s.Skip()
	}
	elapsed := s.Elapsed()
	if o.Progress != nil && elapsed-r.lastProgress > 250*time.Millisecond {
		r.lastProgress = elapsed
		o.Progress(elapsed, s.Taken)
	}
	if o.Live != nil && elapsed-r.lastLive >= time.Second {
		p := s.Fresh()
		p.Start, p.Duration, p.Notes = p.Start.Add(r.lastLive), elapsed-r.lastLive, s.Unread.Warnings()
		r.lastLive = elapsed
		o.Live(p)
		s.Skip() // naming can take long
	}
	return r.job.Ending() != 0 || r.ctx.Err() != nil || o.Duration > 0 && elapsed >= o.Duration
}
