package record

import (
	"time"

	"github.com/fpstack/fpstack/internal/dump"
	"github.com/fpstack/fpstack/internal/sampler"
	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/internal/target"
)

// A Control is what [Options.Supervise] may do with a recording.
type Control struct {
	Sampler *sampler.Sampler
	Stop    target.Stopper
	// Last says that the recording is over: its processes can no longer be read.
	Last bool

	recorder *recorder
	plan     target.Plan
}

// Dump dumps some of the processes, with lines if they are wanted. It returns nil if none can be read.
func (c *Control) Dump(pids []int, lines bool) *stack.Dump {
	options := c.recorder.dumpOptions()
	if !lines {
		options.Symbols.NoLines, options.Args, options.Locals = true, false, false
	}
	defer c.Sampler.Skip()
	result, _ := dump.Live(pids, options, c.plan) // the sampler tells of what cannot be read
	return result
}

// supervise gives the supervisor its turn. plan is how a dump stops a thread.
func (r *recorder) supervise(stop target.Stopper, plan target.Plan) {
	if r.options.Supervise != nil {
		pause := r.options.Supervise(&Control{Sampler: r.sampler, Stop: stop, recorder: r, plan: plan})
		r.superviseAt = time.Now().Add(pause)
	}
}

func (r *recorder) finish(elapsed time.Duration) *stack.Profile {
	if r.options.Supervise != nil {
		r.options.Supervise(&Control{Sampler: r.sampler, Last: true})
	}
	return r.sampler.Finish(elapsed)
}
