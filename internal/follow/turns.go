package follow

// To ask the kernel for the event of any task, a sweep, has two faults. It offers the newest task
// that has one, so busy tasks starve the others. And it walks the list of them all, so a program
// that creates threads would take quadratic time. To ask for one task by its ID has neither.

import (
	"maps"
	"slices"
	"time"

	"github.com/fpstack/fpstack/internal/tracee"
)

const (
	// manyTasks is where a sweep comes to cost more than asking each of the recent tasks.
	manyTasks = 128
	// slowestSweep is the most that a sweep takes for each task.
	slowestSweep = 200 * time.Nanosecond
	// pollCost is about what it takes to ask one task.
	pollCost = 500 * time.Nanosecond
)

// turns is whom to ask for an event first.
type turns struct {
	// queue is the tasks that were served last, oldest first; and in a round, every task.
	queue      []int
	sinceRound int

	// recent is the tasks that are likeliest to have the next event, the latest first. A zero is none.
	recent  [6]int
	sweep   time.Duration // what the last whole one took
	sweepBy time.Time     // when the next is due
	misses  int           // the waits since spinning last found an event
}

func (tr *Tracer) nextEvent(deadline time.Time) (event tracee.Event, err error) {
	const fewest = 16
	t, tasks := &tr.turns, len(tr.tasks)
	t.sinceRound++
	if t.sinceRound > fewest+2*tasks {
		t.sinceRound, t.queue = 0, slices.AppendSeq(t.queue[:0], maps.Keys(tr.tasks))
	}
	for event.Kind == tracee.Nothing && len(t.queue) > 0 {
		event, _ = tracee.Poll(t.queue[0])
		t.queue = t.queue[1:]
	}
	switch {
	case event.Kind != tracee.Nothing:
	case tasks >= manyTasks:
		event, err = tr.nextOfMany(deadline)
	default:
		event = tr.spin(deadline, func() tracee.Event { return poll(tracee.Any) })
		if event.Kind == tracee.Nothing {
			event, err = tr.sleep(deadline)
		}
	}
	if event.Kind != tracee.Nothing && event.Kind != tracee.Exited && tasks > 1 {
		t.queue = append(t.queue, event.TID)
		t.expect(event.TID)
	}
	return event, err
}

// nextOfMany gives sweeps a small share of our time. In between, it waits for
// the recent tasks for as long as a sweep would take, and only then for any.
func (tr *Tracer) nextOfMany(deadline time.Time) (event tracee.Event, err error) {
	const rest, doze = 12, 20 * time.Microsecond
	t, start := &tr.turns, time.Now()
	if deadline.IsZero() || start.After(t.sweepBy) {
		event, err = tracee.Poll(tracee.Any)
		if event.Kind != tracee.Nothing || err != nil {
			t.found(event)
			t.sinceRound += int(time.Since(start) / pollCost) // until a round is the cheaper way
			return event, err
		}
		t.sweep = min(time.Since(start), time.Duration(len(tr.tasks))*slowestSweep) // we may have lost the CPU
		start = time.Now()
		t.sweepBy = start.Add(rest * t.sweep)
	}
	event = t.pollRecent()
	if event.Kind == tracee.Nothing {
		event = tr.spin(deadline, t.pollRecent)
	}
	for event.Kind == tracee.Nothing && time.Now().Before(deadline) {
		if time.Since(start) > t.sweep {
			event, err = tr.sleep(deadline)
			t.found(event)
			break
		}
		tracee.RawSleep(doze) // they may need our CPU
		event = t.pollRecent()
	}
	return event, err
}

func (tr *Tracer) sleep(deadline time.Time) (tracee.Event, error) {
	if now := time.Now(); now.Before(deadline) {
		tr.FellAsleep = now
	}
	return tr.thread.Wait(tracee.Any, deadline)
}

// found notes a sweep's event. After one that was not expected there may be thousands, as when a process ends.
func (t *turns) found(event tracee.Event) {
	if event.Kind != tracee.Nothing && !slices.Contains(t.recent[:], event.TID) {
		t.sweepBy = time.Time{}
	}
}

// expect makes a task the first of the recent ones.
func (t *turns) expect(tid int) {
	at := slices.Index(t.recent[:], tid)
	if at < 0 {
		at = len(t.recent) - 1
	}
	copy(t.recent[1:], t.recent[:at])
	t.recent[0] = tid
}

// pollRecent begins with the task that has waited longest.
func (t *turns) pollRecent() (event tracee.Event) {
	for i := len(t.recent) - 1; i >= 0 && event.Kind == tracee.Nothing; i-- {
		if t.recent[i] != 0 {
			event = poll(t.recent[i])
		}
	}
	return event
}

func poll(tid int) tracee.Event {
	event, _ := tracee.Poll(tid) // a task that is gone has no event
	return event
}

// spin polls for as long as a busy thread takes to come round to its next stop, which spares it the
// work of waking us. That is in vain if it needs our CPU, so after some misses it is seldom tried.
func (tr *Tracer) spin(deadline time.Time, poll func() tracee.Event) tracee.Event {
	const longest, mostMisses, tryEvery = 60 * time.Microsecond, 2, 64
	if !tr.Spins || !time.Now().Before(deadline) {
		return tracee.Event{}
	}
	t := &tr.turns
	t.misses++
	if t.misses > mostMisses && t.misses%tryEvery != 0 {
		return tracee.Event{}
	}
	limit := min(longest, time.Until(deadline))
	for start := time.Now(); time.Since(start) < limit; {
		if event := poll(); event.Kind != tracee.Nothing {
			t.misses = 0
			return event
		}
	}
	return tracee.Event{}
}
