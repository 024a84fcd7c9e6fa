package heap

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/fpstack/fpstack/internal/notes"
	"github.com/fpstack/fpstack/internal/probe/engine"
	"github.com/fpstack/fpstack/internal/report/calls"
	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/internal/trace"
)

// Size puts a number of bytes in words.
func Size(bytes float64) string {
	return calls.Amount(int64(math.Round(bytes)), stack.Metric{Unit: "bytes"})
}

func whole(estimate float64) int64 { return int64(max(math.Round(estimate), 0)) }

// Finish implements [trace.Collector].
func (c *collector) Finish(*engine.Outcome) (*stack.Profile, error) {
	for pid := range c.heaps {
		c.Exited(pid)
	}
	for i, a := range c.ledger.accounts {
		c.profile.Add(i, 0, whole(a.allocated.objects), whole(a.allocated.bytes), whole(a.inUse.objects), whole(a.inUse.bytes))
	}
	p := c.profile.Finish()
	paths := c.paths(p)
	p.Samples = slices.DeleteFunc(p.Samples, func(s stack.Sample) bool { return s.Values[0] == 0 })
	p.Notes = slices.Concat(growing(paths, p.Duration), churning(paths), c.summary(), p.Notes)
	return p, nil
}

// A path is the accounts whose innermost calls are the same.
type path struct {
	name string
	account
}

func (c *collector) paths(p *stack.Profile) (paths []path) {
	index := map[string]int{}
	for i, a := range c.ledger.accounts {
		name := trace.Path(trace.FramesOf(&p.Samples[i]))
		if _, known := index[name]; !known {
			index[name], paths = len(paths), append(paths, path{name: name, account: account{oldest: math.MaxInt64}})
		}
		sum := &paths[index[name]]
		sum.allocated.add(a.allocated, 1)
		sum.inUse.add(a.inUse, 1)
		if a.survivors > 0 {
			sum.oldest, sum.newest, sum.survivors = min(sum.oldest, a.oldest), max(sum.newest, a.newest), sum.survivors+a.survivors
		}
	}
	return paths
}

// largest returns the first few of the paths that have some size.
func largest(paths []path, size func(*path) float64) []path {
	const shown = 3
	chosen := slices.DeleteFunc(slices.Clone(paths), func(p path) bool { return size(&p) < 1 })
	slices.SortStableFunc(chosen, func(a, b path) int { return cmp.Compare(size(&b), size(&a)) })
	return chosen[:min(len(chosen), shown)]
}

// growing tells of the paths that have left blocks behind over much of the time. A cache that filled once has not, nor have blocks in passing.
func growing(paths []path, watched time.Duration) []string {
	const fewestBlocks = 4
	var first, last time.Duration = watched, 0
	for _, p := range paths {
		if p.survivors > 0 {
			first, last = min(first, p.oldest), max(last, p.newest)
		}
	}
	lines := []string{"Growing: blocks from all along are still in use"}
	for _, p := range largest(paths, func(p *path) float64 {
		if p.survivors < fewestBlocks || p.newest-p.oldest < (last-first)/3 {
			return 0
		}
		return p.inUse.bytes
	}) {
		lines = append(lines, fmt.Sprintf("%10s, %10s/s  %s", Size(p.inUse.bytes), Size(p.inUse.bytes/watched.Seconds()), p.name))
	}
	if len(lines) == 1 {
		return []string{"Growing: nothing"}
	}
	return lines
}

func churning(paths []path) (lines []string) {
	const nearlyAll = 0.99
	for _, p := range largest(paths, func(p *path) float64 {
		if p.inUse.bytes > (1-nearlyAll)*p.allocated.bytes {
			return 0
		}
		return p.allocated.bytes
	}) {
		lines = append(lines, fmt.Sprintf("%10s, %12s  %s", Size(p.allocated.bytes), notes.Count(int(whole(p.allocated.objects)), "block"), p.name))
	}
	if len(lines) == 0 {
		return nil
	}
	return append([]string{"Only churn: at least 99% was freed"}, lines...)
}

func (c *collector) summary() []string {
	total := c.ledger.total
	line := fmt.Sprintf("%s in %s not freed, of %s in %s allocated; ", Size(max(total.inUse.bytes, 0)), notes.Count(int(whole(total.inUse.objects)), "block"),
		Size(total.allocated.bytes), notes.Count(int(whole(total.allocated.objects)), "block"))
	if c.estimated || c.ledger.thinned {
		line += fmt.Sprintf("the busiest paths are estimated, from %s in all", notes.Count(c.samples, "sample"))
	} else {
		line += "exact"
	}
	lines := []string{line}
	if c.collected {
		lines = append(lines, "objects in a language's own collected heap are not seen, only the native memory under them")
	}
	return lines
}
