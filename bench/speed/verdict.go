package main

import (
	"fmt"
	"math"
	"slices"
	"strings"
)

// An interval is a figure, and the range that it is sure to be in.
type interval struct{ low, value, high float64 }

// medianWithin gives a median with about 95% confidence, if there are five values or more.
func medianWithin(values []float64) interval {
	sorted := slices.Sorted(slices.Values(values))
	count := float64(len(sorted))
	outside := max(int(count/2-math.Sqrt(count)), 0)
	return interval{sorted[outside], median(sorted), sorted[len(sorted)-1-outside]}
}

func (a interval) over(b interval) interval {
	return interval{a.low / b.high, a.value / b.value, a.high / b.low}
}

func (a interval) holds(limit float64) bool { return a.low <= limit && limit < a.high }

// judge prints a row whose ratio is known only to within an interval.
func (t *table) judge(work, ours, peers string, ratio interval, most float64, target string) {
	verdict := verdictOf(ratio.high <= most)
	if ratio.holds(most) {
		verdict = tooClose
	}
	t.print(againstPeers, verdict, work, ours, peers, fmt.Sprintf("%s (%s to %s)", rounded(ratio.value), rounded(ratio.low), rounded(ratio.high)), target)
}

// outrun judges the time of the first tool against that of the second, and returns the medians
// of all. While chance could put the ratio on either side of its limit, those two get more runs.
func (b *bench) outrun(work string, most float64, tools ...tool) []cost {
	const mostRaces, fewestRuns = 4, 5
	runs := b.byTurns(tools)
	ratio := wallOf(runs[0]).over(wallOf(runs[1]))
	for races := 1; races < mostRaces && ratio.holds(most) || min(len(runs[0]), len(runs[1])) < fewestRuns; races++ {
		for i, more := range b.byTurns(tools[:2]) {
			runs[i] = append(runs[i], more...)
		}
		ratio = wallOf(runs[0]).over(wallOf(runs[1]))
	}
	medians := mediansOf(tools, runs)
	var peers []string
	for i := 1; i < len(tools); i++ {
		peers = append(peers, tools[i].name+" "+seconds(medians[i].wall))
	}
	b.judge(work, seconds(medians[0].wall), strings.Join(peers, ", "), ratio, most, fmt.Sprintf("≤ %v × %s", most, tools[1].name))
	return medians
}

func wallOf(runs []cost) interval {
	var walls []float64
	for _, c := range runs {
		walls = append(walls, c.wall)
	}
	return medianWithin(walls)
}
