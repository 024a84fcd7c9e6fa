package flame

import (
	"time"

	"github.com/fpstack/fpstack/internal/report/calls"
	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/internal/stack/intern"
)

// mostBins is how finely the page divides time, which is about a pixel each.
const mostBins = 1000

// pageTimeline is described in page/model.js.
type pageTimeline struct {
	Start     int64          `json:"start"`
	Bin       time.Duration  `json:"bin"`
	Bins      int64          `json:"bins"`
	Runs      []int64        `json:"runs"`
	Incidents []pageIncident `json:"incidents"`

	runs intern.Table[run]
}

// A run is some bins, over which a stack's weight is spread evenly.
type run struct{ stack, first, count int64 }

type pageIncident struct {
	From time.Duration `json:"from"`
	To   time.Duration `json:"to"`
	Text string        `json:"text"`
}

// newPageTimeline sums p's ticks in bins. order lists the samples as the page has them.
func newPageTimeline(p *stack.Profile, t *calls.Table, order []int) *pageTimeline {
	if len(p.Timeline) == 0 || t.Compared {
		return nil
	}
	length := p.Duration
	for _, tick := range p.Timeline {
		length = max(length, tick.At)
	}
	unit := max(p.Period, time.Microsecond)
	out := &pageTimeline{Bin: max(1, (length+mostBins*unit-1)/(mostBins*unit)) * unit, Runs: []int64{}, Incidents: []pageIncident{}}
	out.Bins = max(1, int64((length+out.Bin-1)/out.Bin))
	if !p.Start.IsZero() {
		out.Start = p.Start.UnixMilli()
	}
	worth := t.Measure(p).Period
	if t.Metric.Unit == "nanoseconds" && p.Mode != "trace" {
		worth = time.Nanosecond
	}
	indexes := make([]int64, len(p.Samples)) // one more than that in order
	for index, sample := range order {
		indexes[sample] = int64(index) + 1
	}
	for _, tick := range p.Timeline {
		if tick.Length == 0 {
			tick.Length = time.Duration(tick.Weight) * worth
		}
		if index := indexes[tick.Sample]; index > 0 {
			out.spread(index-1, tick)
		}
	}
	for _, incident := range p.Incidents {
		if from := incident.Time.Sub(p.Start); from <= length && from+incident.Length >= 0 {
			out.Incidents = append(out.Incidents, pageIncident{max(from, 0), min(from+incident.Length, length), calls.Incident(incident)})
		}
	}
	return out
}

// spread puts a short tick in one bin, and divides a long one among its first bin, its last and those between.
func (l *pageTimeline) spread(index int64, tick stack.Tick) {
	from, to := max(tick.At-tick.Length, 0), max(tick.At, 0)
	if to-from <= l.Bin {
		l.add(run{index, min(int64((from+to)/2/l.Bin), l.Bins-1), 1}, tick.Weight)
		return
	}
	first, last := int64(from/l.Bin), int64((to-1)/l.Bin)
	before := func(bin int64) int64 {
		return int64(float64(tick.Weight)*float64(time.Duration(bin)*l.Bin-from)/float64(to-from) + 0.5)
	}
	l.add(run{index, first, 1}, before(first+1))
	l.add(run{index, first + 1, last - first - 1}, before(last)-before(first+1))
	l.add(run{index, last, 1}, tick.Weight-before(last))
}

func (l *pageTimeline) add(r run, weight int64) {
	if weight == 0 {
		return
	}
	id, added := l.runs.Add(r)
	if added {
		l.Runs = append(l.Runs, r.stack, r.first, r.count, 0)
	}
	l.Runs[4*int(id)+3] += weight
}
