package heap

import (
	"time"

	"github.com/fpstack/fpstack/internal/patch/handler"
	"github.com/fpstack/fpstack/internal/probe/engine"
)

// A process may have so many samples a second, and may save up a second's worth.
const budget = 20_000

// A rate keeps a process within its budget. Each of the handler's buckets has its own interval,
// and only the busy ones' are raised. So a rare path stays exact beside one that churns.
type rate struct {
	buffer  *handler.Buffer
	debt    float64 // what has been spent and not yet earned
	updated time.Time
	buckets map[int]*bucket
	raised  bool
}

type bucket struct {
	interval       uint64
	samples, bytes uint64 // since the intervals were last raised
}

// spend takes account of a sample.
func (r *rate) spend(hit *engine.Hit, size uint64) {
	// A thread that waits for us loses far more time than one that only copies its stack.
	const waitingCost, grace = 8, 256
	if r.buckets == nil {
		r.buckets = map[int]*bucket{}
	}
	b := r.buckets[hit.Event.Bucket]
	if b == nil {
		b = new(bucket)
		r.buckets[hit.Event.Bucket] = b
	}
	if hit.Event.Interval != b.interval {
		return // it was taken before our last change
	}
	b.samples, b.bytes = b.samples+1, b.bytes+min(size, 1<<32)
	r.earn(hit.Time)
	r.debt++
	if hit.Copy == nil {
		r.debt += waitingCost - 1
	}
	if r.debt > budget {
		r.raise()
		r.debt, r.raised = budget-grace, true
	}
}

func (r *rate) earn(now time.Time) {
	if now.After(r.updated) {
		r.debt, r.updated = max(r.debt-budget*now.Sub(r.updated).Seconds(), 0), now
	}
}

// raise halves the samples of the buckets that have had more than their share.
func (r *rate) raise() {
	const longest = 1 << 30
	var samples, active uint64
	for _, b := range r.buckets {
		samples, active = samples+b.samples, active+min(b.samples, 1)
	}
	for index, b := range r.buckets {
		if b.samples > 0 && b.samples*active >= samples {
			b.interval = min(2*max(b.interval, b.bytes/b.samples+1), longest)
			r.buffer.SetInterval(index, uint32(b.interval))
		}
		b.samples, b.bytes = 0, 0
	}
}

// relax doubles the samples, if much of the budget is left.
func (r *rate) relax(now time.Time) {
	r.earn(now)
	for index, b := range r.buckets {
		if b.interval > 0 && r.debt < budget/2 {
			b.interval /= 2
			r.buffer.SetInterval(index, uint32(b.interval))
		}
	}
}
