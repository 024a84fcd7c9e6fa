package main

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
)

// A table prints Markdown rows as they come, and counts the verdicts.
type table struct {
	heading     string
	judged, met int
}

// The headings of the tables.
const (
	againstPeers = "Work|fpstack|Peers and floor|Ratio|Target|Verdict"
	atScale      = "Scale|Before|After|Ratio|Target|Verdict"
	againstPerf  = "Shares|fpstack|perf|Difference|Allowed|Verdict"
	onServers    = "Server|Function furthest from perf|fpstack|perf|Points allowed|Verdict"
)

// The verdicts.
const (
	wasMet   = "met"
	missed   = "**missed**"
	tooClose = "**too close to call**"
)

func verdictOf(met bool) string {
	if met {
		return wasMet
	}
	return missed
}

func (t *table) row(heading string, met bool, cells ...string) {
	t.print(heading, verdictOf(met), cells...)
}

func (t *table) print(heading, verdict string, cells ...string) {
	if heading != t.heading {
		t.heading = heading
		fmt.Printf("\n| %s |\n|---|--:|--:|--:|--:|---|\n", strings.ReplaceAll(heading, "|", " | "))
	}
	t.judged++
	if verdict == wasMet {
		t.met++
	}
	fmt.Printf("| %s | %s |\n", strings.Join(cells, " | "), verdict)
}

// A figure is one tool's result, in seconds, bytes or parts of one.
type figure struct {
	of    string
	value float64
}

// compare judges our figure against the first of the others.
func (t *table) compare(work string, unit func(float64) string, ours, most float64, others ...figure) {
	var peers []string
	for _, other := range others {
		peers = append(peers, other.of+" "+unit(other.value))
	}
	ratio := ours / others[0].value
	t.row(againstPeers, ratio <= most, work, unit(ours), strings.Join(peers, ", "), rounded(ratio), fmt.Sprintf("≤ %v × %s", most, others[0].of))
}

// grows judges a figure against what it was with less work.
func (t *table) grows(work string, unit func(float64) string, before, after, most float64) {
	t.row(atScale, after/before <= most, work, unit(before), unit(after), rounded(after/before), fmt.Sprintf("≤ %v ×", most))
}

// rounded gives two significant digits, or more of a whole number.
func rounded(value float64) string {
	if value == 0 {
		return "0"
	}
	return strconv.FormatFloat(value, 'f', max(0, 1-int(math.Floor(math.Log10(math.Abs(value))))), 64)
}

func seconds(s float64) string {
	for _, unit := range []string{" s", " ms", " µs"} {
		if s >= 1 {
			return rounded(s) + unit
		}
		s *= 1000
	}
	return rounded(s) + " ns"
}

func megabytes(bytes float64) string { return rounded(bytes/1e6) + " MB" }

func percent(share float64) string { return rounded(100*share) + "%" }

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[len(sorted)/2] + sorted[(len(sorted)-1)/2]) / 2
}

func thousands(n int) string {
	if n < 1000 {
		return strconv.Itoa(n)
	}
	return fmt.Sprintf("%s,%03d", thousands(n/1000), n%1000)
}
