package trace

import (
	"fmt"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/fpstack/fpstack/internal/lang"
	"github.com/fpstack/fpstack/internal/probe"
	"github.com/fpstack/fpstack/internal/stack"
)

// streams carry events and messages to goroutines that write them. A reader that
// has stopped must not hold up the target, nor keep us from taking the probes out.
type streams struct {
	unnamed []unnamedHit
	events  struct {
		queue   chan *stack.Hit
		dropped int
		stalled bool
		failed  atomic.Bool
		err     error
	}
	messages chan string
	said     []string
	writers  sync.WaitGroup
}

type unnamedHit struct {
	*stack.Hit
	frames []lang.Frame
}

func (t *tracer) startStreams() {
	const mostEvents, mostMessages = 4096, 20
	t.streams.events.queue, t.streams.messages = make(chan *stack.Hit, mostEvents), make(chan string, mostMessages)
	t.streams.writers.Go(func() {
		for hit := range t.streams.events.queue {
			if t.streams.events.err == nil {
				t.streams.events.err = t.writeEvent(hit)
				t.streams.events.failed.Store(t.streams.events.err != nil)
			}
		}
	})
	t.streams.writers.Go(func() {
		for line := range t.streams.messages {
			t.options.Say(line)
		}
	})
}

// writeEvent makes an error of a panic, which would end us with the breakpoints still in the target.
func (t *tracer) writeEvent(hit *stack.Hit) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("internal error in writing an event: %v", cause)
		}
	}()
	return t.options.Event(hit, len(t.streams.events.queue) > 0)
}

// endStreams waits until all has been written, and returns the error that ended the events.
func (t *tracer) endStreams() error {
	close(t.streams.events.queue)
	close(t.streams.messages)
	t.streams.writers.Wait()
	return t.streams.events.err
}

// say tells the user a line, once. It reports false if that cannot be done now.
func (t *tracer) say(line string) bool {
	if slices.Contains(t.streams.said, line) {
		return true
	}
	if t.options.Say == nil || len(t.streams.said) == cap(t.streams.messages) {
		return false
	}
	t.streams.said = append(t.streams.said, line)
	t.streams.messages <- line
	return true
}

// keepEvent keeps the current reading, which is named once its thread is running again.
func (t *tracer) keepEvent(point *probe.Point, who *probe.Who, now time.Time) {
	hit := &stack.Hit{
		Time: now, Elapsed: max(now.Sub(t.profile.Profile.Start), 0), PID: who.PID, TID: who.TID, Command: who.Command, Thread: who.Thread,
		Probe: point.Name, Args: make([]stack.HitArg, len(t.values)), End: t.reading.End.Reason.String(),
	}
	for i, v := range t.values {
		hit.Args[i] = stack.HitArg{Name: v.Name, Value: plainValue(v)}
	}
	t.streams.unnamed = append(t.streams.unnamed, unnamedHit{hit, slices.Clone(t.reading.Frames)})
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
	}
	return nil
}

// streamHits waits for a reader that is slow, but not for one that has stopped.
func (t *tracer) streamHits() {
	const patience = 2 * time.Second
	events := &t.streams.events
	for _, hit := range t.streams.unnamed {
		hit.Frames = t.session.Names.Frames(hit.frames)
		if len(events.queue) < cap(events.queue) {
			events.queue <- hit.Hit
			events.stalled = false
			continue
		}
		if !events.stalled {
			select {
			case events.queue <- hit.Hit:
				continue
			case <-time.After(patience):
				events.stalled = true
			}
		}
		events.dropped++
	}
	t.streams.unnamed = t.streams.unnamed[:0]
}
