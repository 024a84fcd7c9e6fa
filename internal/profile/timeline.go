package profile

import (
	"time"

	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/internal/stack/intern"
)

const (
	// mostTicks is how long a timeline grows before it is summed, so that a long recording's memory stays bounded.
	mostTicks = 1 << 20
	// timeSlices is how many parts of the time so far it is then summed over: more than a page has pixels.
	timeSlices = 2048
)

// coarsen sums each sample's ticks over slices of time. A tick that is longer than a slice stays as it is.
func coarsen(p *stack.Profile, now time.Duration) {
	type key struct {
		sample int
		slice  time.Duration
	}
	length := now/timeSlices + 1
	var sums intern.Table[key]
	var indexes []int // in kept, of each sum
	kept := p.Timeline[:0]
	for _, tick := range p.Timeline {
		if tick.Length == 0 && time.Duration(tick.Weight)*p.Period > length {
			kept = append(kept, tick)
			continue
		}
		slice := (tick.At - tick.Length/2) / length
		id, added := sums.Add(key{tick.Sample, slice})
		if added {
			indexes = append(indexes, len(kept))
			kept = append(kept, stack.Tick{At: min((slice+1)*length, now), Length: length, Sample: tick.Sample})
		}
		kept[indexes[id]].Weight += tick.Weight
	}
	p.Timeline = kept
}
