package main

import (
	"fmt"
	"math"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// round runs the loop of hits.c under a command, and returns the median time of one round and the last output.
func (b *bench) round(kind string, count int, holds expected, command ...string) (seconds float64, text string) {
	const runs = 3
	command = slices.Concat(command, []string{b.compiled("testdata/bench/hits.c"), kind, strconv.Itoa(count)})
	var times []float64
	for range runs {
		_, text = b.run(tool{name: "hits", command: command, holds: holds, free: true}, nil)
		_, figure, _ := strings.Cut(text, "round ")
		must(fmt.Sscan(figure, &seconds))
		times = append(times, seconds/1e9)
	}
	return median(times), text
}

// probes measures what a hit adds to a loop, in the process and at a breakpoint.
func (b *bench) probes() {
	const stops, hits, rejected = 30_000, 2_000_000, 50_000_000
	alone, _ := b.round("calls", rejected, nil)
	added := func(count int, summary string, args ...string) float64 {
		holds := expected{fmt.Sprintf(summary, count): 1}
		each, _ := b.round("calls", count, holds, slices.Concat([]string{b.fpstack, "trace", "--no-lines"}, args, []string{"--"})...)
		return each - alone
	}
	const filtered, breakpoint = "probed n=arg1:s64 if n < 0", "--breakpoints=always"
	for _, row := range []struct {
		work, probe, summary string
		count                int
		part                 float64
	}{
		{"A hit with a stack of 10 frames", "probed", "%d hits in", hits, 15},
		{"A hit that the filter rejects", filtered, "%d more filtered out", rejected, 500},
	} {
		ours, theirs := added(row.count, row.summary, row.probe), added(stops, row.summary, row.probe, breakpoint)
		b.row(againstPeers, ours*row.part <= theirs, row.work, seconds(ours), "a breakpoint "+seconds(theirs),
			"1/"+rounded(theirs/ours), fmt.Sprintf("≤ 1/%v of a breakpoint's", row.part))
	}
}

// heap measures how much slower a loop of allocations runs, and how well its leak is found.
func (b *bench) heap() {
	const count, fewer, leaked, mostSlowdown, mostError = 40_000_000, 5_000_000, 100e6, 1.2, 0.15
	alone, _ := b.round("allocations", count, nil)
	ours, folded := b.round("allocations", count, nil, b.fpstack, "heap", "--no-lines", "--format", "folded", "--")
	var peers string
	if heaptrack, err := exec.LookPath("heaptrack"); err == nil {
		theirs, _ := b.round("allocations", fewer, nil, heaptrack, "-o", filepath.Join(b.scratch, "heaptrack"))
		base, _ := b.round("allocations", fewer, nil)
		peers = fmt.Sprintf("heaptrack %.2f ×", theirs/base)
	}
	work := fmt.Sprintf("`heap` on a loop of %s million allocations a second", rounded(1e-6/alone))
	b.row(againstPeers, ours/alone <= mostSlowdown, work, fmt.Sprintf("%.2f ×", ours/alone), peers, "", fmt.Sprintf("≤ %v ×", mostSlowdown))

	var first string
	var most float64
	for line := range strings.Lines(folded) {
		stack, figure, _ := strings.Cut(strings.TrimSpace(line), " ")
		if bytes, _ := strconv.ParseFloat(figure, 64); strings.Contains(stack, ";") && bytes > most {
			first, most = stack, bytes
		}
	}
	off := math.Abs(most/leaked - 1)
	b.row(againstPeers, off <= mostError && strings.HasSuffix(first, ";leak;malloc"), "Bytes leaked, of 100 MB, on the first path", megabytes(most), "", percent(off)+" off", "within 15%")
}
