package trace

import (
	"cmp"
	"fmt"
	"maps"
	"math/bits"
	"slices"
	"strings"
	"time"

	"github.com/fpstack/fpstack/internal/probe"
	"github.com/fpstack/fpstack/internal/report/calls"
)

// durations is how long a function's calls took. Each is kept to its first eight bits, which is within 1%.
type durations struct {
	counts  map[time.Duration]int
	calls   int
	total   time.Duration
	slowest []slowCall // the slowest first
}

type slowCall struct {
	call
	took time.Duration
}

func (d *durations) add(took time.Duration) {
	const kept = 8
	dropped := max(bits.Len64(uint64(took))-kept, 0)
	d.counts[took>>dropped<<dropped]++
	d.calls++
	d.total += took
}

// quantile returns the least duration that so many percent of the calls do not exceed.
func (d *durations) quantile(percent int) time.Duration {
	rank := (d.calls*percent + 99) / 100
	if rank == d.calls {
		return d.slowest[0].took
	}
	for _, took := range slices.Sorted(maps.Keys(d.counts)) {
		rank -= d.counts[took]
		if rank <= 0 {
			return took
		}
	}
	return 0
}

func (c *counter) time(t *tally, the *call, took time.Duration) {
	const mostSlowest = 3
	if t.durations == nil {
		t.durations = &durations{counts: map[time.Duration]int{}}
	}
	d := t.durations
	d.add(took)
	at := slices.IndexFunc(d.slowest, func(s slowCall) bool { return s.took < took })
	if at < 0 {
		at = len(d.slowest)
	}
	if at < mostSlowest {
		slow := slowCall{*the, took}
		slow.values = slices.Clone(the.values)
		d.slowest = slices.Insert(d.slowest[:min(len(d.slowest), mostSlowest-1)], at, slow)
	}
}

// latencies returns the lines of a table of the timed functions and, for those that took the longest in all, more of each.
func (c *counter) latencies() (lines []string) {
	const mostRows, mostDetailed = 10, 2
	names := slices.DeleteFunc(c.busiest(), func(name string) bool { return c.byPoint[name].durations == nil })
	if len(names) == 0 {
		return nil
	}
	slices.SortStableFunc(names, func(a, b string) int { return cmp.Compare(c.byPoint[b].durations.total, c.byPoint[a].durations.total) })
	const row = "%9v %9s %9s %9s %9s  %s"
	lines = append(lines, fmt.Sprintf(row, "Count", "Median", "p99", "Maximum", "Total", "Duration of"))
	for _, name := range names[:min(len(names), mostRows)] {
		d := c.byPoint[name].durations
		lines = append(lines, fmt.Sprintf(row, d.calls, calls.Duration(d.quantile(50)), calls.Duration(d.quantile(99)), calls.Duration(d.slowest[0].took), calls.Duration(d.total), name))
	}
	if len(names) > mostRows {
		lines = append(lines, fmt.Sprintf("and %d more", len(names)-mostRows))
	}
	for _, name := range names[:min(len(names), mostDetailed)] {
		d := c.byPoint[name].durations
		lines = append(append(lines, "Histogram of "+name), d.histogram()...)
		lines = append(lines, "Slowest calls of "+name)
		for _, slow := range d.slowest {
			lines = append(lines, c.describe(&slow))
		}
	}
	return lines
}

// histogram has a row for each of the steps 1, 3, 10, 30... that has a call, and an empty one for a gap.
func (d *durations) histogram() (lines []string) {
	const width = 40
	var bounds []time.Duration
	for decade := time.Nanosecond; decade < 1e6*time.Second; decade *= 10 {
		bounds = append(bounds, decade, 3*decade)
	}
	rows := make([]int, len(bounds)+1)
	for took, n := range d.counts {
		row, _ := slices.BinarySearch(bounds, took+1)
		rows[min(row, len(bounds)-1)] += n
	}
	most := slices.Max(rows)
	for row, n := range rows {
		switch {
		case n > 0:
			lines = append(lines, fmt.Sprintf("  under %6s %9d %s", calls.Duration(bounds[row]), n, strings.Repeat("█", (n*width+most-1)/most)))
		case len(lines) > 0 && rows[row-1] > 0 && slices.Max(rows[row:]) > 0:
			lines = append(lines, "  ...")
		}
	}
	return lines
}

func (c *counter) describe(slow *slowCall) string {
	const longestText = 40
	frames := c.reader.Session.Names.Frames(slow.frames)
	if c.events == nil {
		frames = FramesOf(&c.profile.Profile.Samples[slow.sample])
	}
	line := fmt.Sprintf("%9s  %s", calls.Duration(slow.took), Path(frames))
	for _, v := range slow.values {
		switch v.Format {
		case probe.Nanoseconds, probe.Unreadable:
		case probe.Text:
			line += fmt.Sprintf("  %s=%.*q", v.Name, longestText, v.Text)
		default:
			line += fmt.Sprintf("  %s=%v", v.Name, plainValue(v))
		}
	}
	return line
}
