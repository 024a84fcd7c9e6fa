package main

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/fpstack/fpstack/internal/procfs"
)

// A tally counts the samples that have each function innermost, and anywhere.
type tally struct {
	samples      float64
	stacksRead   float64 // fewer, where a sample stands for several periods
	self, within map[string]float64
}

func newTally() *tally { return &tally{self: map[string]float64{}, within: map[string]float64{}} }

// add takes a stack with its innermost function first.
func (t *tally) add(stack []string, count float64) {
	t.samples += count
	t.self[stack[0]] += count
	for _, function := range slices.Compact(slices.Sorted(slices.Values(stack))) {
		t.within[function] += count
	}
}

func (b *bench) ourTally(t tool) *tally {
	_, text := b.run(t, nil)
	counts := foldedTally(text)
	counts.stacksRead = numberIn(text, `([\d,]+) samples in`)
	return counts
}

func foldedTally(text string) *tally {
	counts := newTally()
	for line := range strings.Lines(text) {
		at := strings.LastIndexByte(line, ' ')
		if count, err := strconv.ParseFloat(strings.TrimSpace(line[at+1:]), 64); err == nil && at > 0 && !strings.HasPrefix(line, "fpstack:") {
			stack := strings.Split(line[:at], ";")
			slices.Reverse(stack)
			counts.add(stack, count)
		}
	}
	return counts
}

// perfTally reads the last recording. Time in the kernel goes to the function that entered it, as it does in fpstack.
func (b *bench) perfTally(holds expected) *tally {
	_, text := b.run(b.perfScript(holds), nil)
	counts := newTally()
	for sample := range strings.SplitSeq(text, "\n\n") {
		var stack []string
		for line := range strings.Lines(sample) {
			if fields := strings.Fields(line); len(fields) > 1 && !inKernel(fields[0]) {
				stack = append(stack, strings.Join(fields[1:], " "))
			}
		}
		if len(stack) > 0 {
			counts.add(stack, 1)
		}
	}
	return counts
}

func inKernel(address string) bool { return len(address) == 16 && strings.HasPrefix(address, "ffff") }

// agree judges two counts as shares. The error allowed is three standard deviations of their difference.
func (b *bench) agree(what string, ours, ourTotal, theirs, theirTotal float64) {
	pooled := (ours + theirs) / (ourTotal + theirTotal)
	allowed := 3 * math.Sqrt(pooled*(1-pooled)*(1/ourTotal+1/theirTotal))
	ours, theirs = ours/ourTotal, theirs/theirTotal
	b.row(againstPerf, math.Abs(ours-theirs) <= allowed, what, fmt.Sprintf("%.1f%%", 100*ours), fmt.Sprintf("%.1f%%", 100*theirs),
		fmt.Sprintf("%+.1f", 100*(ours-theirs)), fmt.Sprintf("±%.1f", 100*allowed))
}

const truthHertz = 999

// calls measures how far system calls draw the samples to themselves.
func (b *bench) calls() {
	if os.Geteuid() != 0 {
		failf("only root may have perf sample the kernel")
	}
	for _, rounds := range []string{"1000", "10000", "100000"} {
		b.callsEvery(rounds)
	}
}

func (b *bench) callsEvery(rounds string) {
	const while, forever = 2 * time.Second, "600000"
	chatty := b.compiled("testdata/sampler/chatty.c")
	var calls int
	must(fmt.Sscan(output(chatty, rounds, "500"), &calls))
	what := fmt.Sprintf("In system calls, at %s,000 a second", thousands(2*calls/1000))
	t := b.startTarget(chatty, rounds, forever)
	defer t.end()
	inCalls := func(t *tally) float64 {
		return t.samples - t.self["compute"] - t.self["main"] - t.self["[not sampled]"]
	}
	b.run(b.perfRecord(t, "fp", truthHertz, while), nil)
	perf := b.perfTally(expected{"compute": 1})
	pid := must(strconv.Atoi(t.pid))
	before := must(procfs.ReadStat(pid))
	pinned := b.ourTally(b.ourRecord(t, truthHertz, while, expected{"main;": 1})) // the calls may draw every sample
	after := must(procfs.ReadStat(pid))
	system := after.System - before.System
	kernels := float64(system) / float64(system+after.User-before.User)
	record := b.ourRecord(t, truthHertz, while, expected{"main;compute": 1})
	record.free = true
	free := b.ourTally(record)
	b.agree(what, inCalls(free), free.samples, inCalls(perf), perf.samples)
	// From another CPU, the share is held to the kernel's count, which leaves out the wrapper's own time.
	const allowed = 0.05
	ours := inCalls(pinned) / pinned.samples
	b.row(againstPerf, math.Abs(ours-kernels) <= allowed, "The same from another CPU, against the kernel's count of system time",
		fmt.Sprintf("%.1f%%", 100*ours), fmt.Sprintf("kernel %.1f%%", 100*kernels), fmt.Sprintf("%+.1f", 100*(ours-kernels)), fmt.Sprintf("±%.0f", 100*allowed))
}

// shares compares two profiles of one run of a real program, since no two runs are alike. conda-forge's xz has its symbols.
func (b *bench) shares() {
	const hottest, while, repeats = 3, 5 * time.Second, 20
	input := b.write("input", string(must(os.ReadFile(b.fpstack))))
	t := b.startTarget(append([]string{b.conda("xz", "xz"), "-T1", "-kf"}, slices.Repeat([]string{input}, repeats)...)...)
	defer t.end()
	record := b.ourRecord(t, truthHertz, while, expected{"lzma_code": 1})
	record.command = append(record.command, "--no-lines")
	var ours *tally
	b.run(b.perfRecord(t, "dwarf", truthHertz, while), func() { ours = b.ourTally(record) })
	perf := b.perfTally(expected{"lzma_code": truthHertz})
	functions := slices.SortedFunc(maps.Keys(perf.self), func(f, g string) int { return cmp.Compare(perf.self[g], perf.self[f]) })
	for _, f := range functions[:min(hottest, len(functions))] {
		b.agree("xz: `"+f+"` itself", ours.self[f], ours.samples, perf.self[f], perf.samples)
	}
	const caller = "lzma_lzma_optimum_normal"
	b.agree("xz: `"+caller+"` with its callees", ours.within[caller], ours.samples, perf.within[caller], perf.samples)
}
