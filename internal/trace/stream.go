package trace

import (
	"fmt"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fpstack/fpstack/internal/lang"
	"github.com/fpstack/fpstack/internal/probe"
	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/internal/symbolize"
)

// events carries hits to a goroutine that writes them. A reader that has
// stopped must not hold up the target, nor keep us from taking the probes out.
type events struct {
	names   *symbolize.Symbolizer
	write   func(hit *stack.Hit, more bool) error
	unnamed []unnamedHit
	queue   chan *stack.Hit
	dropped int
	stalled bool

	writer sync.WaitGroup
	failed atomic.Bool
	err    error
}

type unnamedHit struct {
	*stack.Hit
	frames []lang.Frame
}

func startEvents(names *symbolize.Symbolizer, write func(*stack.Hit, bool) error) *events {
	const mostQueued = 4096
	e := &events{names: names, write: write, queue: make(chan *stack.Hit, mostQueued)}
	e.writer.Go(func() {
		for hit := range e.queue {
			if e.err == nil {
				e.err = e.writeOne(hit)
				e.failed.Store(e.err != nil)
			}
		}
	})
	return e
}

// writeOne makes an error of a panic, which would end us with the breakpoints still in the target.
func (e *events) writeOne(hit *stack.Hit) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("internal error in writing an event: %v", cause)
		}
	}()
	return e.write(hit, len(e.queue) > 0)
}

// end waits until all has been written, and returns the error that ended the events.
func (e *events) end() error {
	e.flush()
	close(e.queue)
	e.writer.Wait()
	return e.err
}

// keep keeps a hit, which is named once its thread is running again.
func (e *events) keep(the *call, elapsed time.Duration, last *probe.Moment) {
	hit := &stack.Hit{
		Time: the.time, Elapsed: elapsed, PID: the.who.PID, TID: the.who.TID, Command: the.who.Command, Thread: the.thread,
		Probe: the.point.Name, Args: make([]stack.HitArg, len(the.values)), End: the.end.String(),
	}
	if last.Returned {
		hit.Duration = new(last.Duration)
	}
	for i, v := range the.values {
		hit.Args[i] = stack.HitArg{Name: v.Name, Value: plainValue(v)}
	}
	e.unnamed = append(e.unnamed, unnamedHit{hit, the.frames})
}

func plainValue(v probe.Value) any {
	switch v.Format {
	case probe.Hex:
		return stack.Hex(v.Bits)
	case probe.Unsigned:
		return v.Bits
	case probe.Signed:
		return int64(v.Bits)
	case probe.Float:
		return math.Float64frombits(v.Bits)
	case probe.Text:
		return v.Text
	case probe.Nanoseconds:
		return time.Duration(v.Bits)
	}
	return nil
}

// flush waits for a reader that is slow, but not for one that has stopped. It reports false once writing has failed.
func (e *events) flush() bool {
	const patience = 2 * time.Second
	for _, hit := range e.unnamed {
		hit.Frames = e.names.Frames(hit.frames)
		if len(e.queue) < cap(e.queue) {
			e.queue <- hit.Hit
			e.stalled = false
			continue
		}
		if !e.stalled {
			select {
			case e.queue <- hit.Hit:
				continue
			case <-time.After(patience):
				e.stalled = true
			}
		}
		e.dropped++
	}
	e.unnamed = e.unnamed[:0]
	return !e.failed.Load()
}
