package profile

import (
	"testing"
	"time"

	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/internal/symbolize"
	"github.com/fpstack/fpstack/unwind"
)

func TestALongTimelineIsBoundedAndKeepsWhenThingsRan(t *testing.T) {
	const period, ticks = 10 * time.Millisecond, 3 * mostTicks
	b := New(symbolize.New(unwind.NewCache()), stack.Profile{Mode: "cpu", Period: period, Metrics: make([]stack.Metric, 1)}, true)
	early, late := b.Sample(stack.Task{TID: 1}, "", nil, unwind.Root), b.Sample(stack.Task{TID: 2}, "", nil, unwind.Root)
	for i := range ticks {
		sample := early
		if i >= ticks/3 {
			sample = late
		}
		b.Add(sample, time.Duration(i+1)*period, 1)
	}
	const change, slack = ticks / 3 * period, 2 * ticks * period / timeSlices
	var weights [2]int64
	for _, tick := range b.Profile.Timeline {
		weights[tick.Sample] += tick.Weight
		if tick.Sample == early && tick.At > change+slack || tick.Sample == late && tick.At < change-slack {
			t.Fatalf("%+v is on the wrong side of %v", tick, change)
		}
	}
	if length := len(b.Profile.Timeline); length > mostTicks || weights != [2]int64{ticks / 3, 2 * ticks / 3} {
		t.Errorf("%d ticks, which weigh %v", length, weights)
	}
}
