// Package heap finds out what a process has allocated and not freed, by call path.
//
// It probes the allocators. The handler in the process samples allocations by size, and reports a
// free only for a block that was sampled. Each sample stands for as many blocks as its chance implies.
package heap

import (
	"time"

	"github.com/fpstack/fpstack/internal/lang"
	"github.com/fpstack/fpstack/internal/probe"
	"github.com/fpstack/fpstack/internal/probe/engine"
	"github.com/fpstack/fpstack/internal/probe/helper"
	"github.com/fpstack/fpstack/internal/profile"
	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/internal/target"
	"github.com/fpstack/fpstack/internal/trace"
)

// Options say how to watch. Of the trace's, those that concern probes and events are not used.
type Options struct {
	trace.Options
	// Progress, if set, is called a few times a second. It must not block.
	Progress func(elapsed time.Duration, inUse int64)
}

// Run watches a target until it ends, the time is up, a signal tells us to end, or the front end dies.
func Run(front *helper.Front, spec target.Spec, options Options) (*trace.Tracing, error) {
	options.Probes = []*probe.Probe{probe.Allocations()}
	return trace.Collect(front, spec, options.Options, &collector{progress: options.Progress, heaps: map[int]*heap{}})
}

// A collector keeps the books of every process.
type collector struct {
	reader   *trace.Reader
	profile  *profile.Builder
	progress func(time.Duration, int64)
	ticked   time.Time

	heaps  map[int]*heap // by the PID that owns the memory
	ledger ledger
	values []probe.Value
	spare  []*request

	samples   int
	estimated bool
	collected bool // some process has a runtime with a heap of its own
}

// A request is an allocation that has not returned yet.
type request struct {
	size, out uint64
	sample    int     // in the profile, or noSample
	weight    float64 // how many it stands for
	old       block   // what realloc was given, if that was sampled
	oldAddr   uint64
}

const noSample = -1

// Start implements [trace.Collector].
func (c *collector) Start(r *trace.Reader, title string) *stack.Profile {
	c.reader = r
	c.profile = profile.New(r.Session.Names, stack.Profile{Title: title, Mode: "heap", Start: time.Now(), Shown: 3, Metrics: []stack.Metric{
		{Name: "alloc_objects", Unit: "count"}, {Name: "alloc_space", Unit: "bytes"},
		{Name: "inuse_objects", Unit: "count"}, {Name: "inuse_space", Unit: "bytes"},
	}}, false)
	return &c.profile.Profile
}

// Execed implements [trace.Collector]. What the last program had is freed with it.
func (c *collector) Execed(pid int) {
	if h := c.heaps[pid]; h != nil {
		h.freeAll()
		c.Exited(pid)
	}
}

// Exited implements [trace.Collector]. What a process never freed stays in the books.
func (c *collector) Exited(pid int) {
	if h := c.heaps[pid]; h != nil {
		h.settle()
		c.estimated = c.estimated || h.rate.raised
		delete(c.heaps, pid)
	}
}

// Tick implements [trace.Collector].
func (c *collector) Tick() bool {
	const every = 250 * time.Millisecond
	if time.Since(c.ticked) < every {
		return true
	}
	c.ticked = time.Now()
	for _, h := range c.heaps {
		h.rate.relax(c.ticked)
	}
	elapsed := time.Since(c.profile.Profile.Start)
	if c.progress != nil {
		c.progress(elapsed, int64(c.ledger.total.inUse.bytes))
	}
	return true
}

// Hit implements [trace.Collector].
func (c *collector) Hit(hit *engine.Hit) {
	h := c.heaps[hit.Owner]
	if h == nil {
		h = newHeap(&c.ledger)
		c.heaps[hit.Owner] = h
	}
	if hit.Buffer != nil {
		h.buffer, h.rate.buffer = hit.Buffer, hit.Buffer
	}
	if r, ok := hit.Call.(*request); ok {
		c.leave(h, hit, r)
		c.spare = append(c.spare, r)
	} else {
		c.enter(h, hit)
	}
}

func (c *collector) enter(h *heap, hit *engine.Hit) {
	const anonymous = 0x20
	a := hit.Point.Allocator
	c.values = hit.Point.Values(&hit.Moment, c.values[:0])
	arg := func(position int) uint64 {
		if position == 0 {
			return 0
		}
		return c.values[position-1].Bits
	}
	h.noteAllocator(hit)
	r := request{size: arg(a.Size), out: arg(a.Out), sample: noSample, weight: 1, oldAddr: arg(a.Freed)}
	if a.Count != 0 {
		r.size *= arg(a.Count)
	}
	wanted := true
	switch {
	case a.Flags != 0: // address space that is only reserved is no memory
		wanted = arg(a.Flags)&anonymous != 0 && arg(a.Flags-1) != 0
	case a.Maps:
		wanted = h.unmap(r.oldAddr, arg(a.FreedSize))
	case a.Freed != 0:
		r.old = h.free(r.oldAddr, hit.Event != nil && hit.Event.Untracked)
	}
	if a.Size == 0 {
		return
	}
	if e := hit.Event; e != nil && !a.Maps {
		wanted = e.Sampled || e.Interval == 0
		r.weight = max(float64(e.Interval)/float64(r.size+1), 1)
		if wanted {
			h.rate.spend(hit, r.size)
		}
	}
	if wanted {
		r.sample = c.sampleFor(h, hit)
	}
	kept := new(request)
	if last := len(c.spare) - 1; last >= 0 {
		kept, c.spare = c.spare[last], c.spare[:last]
	}
	*kept, hit.Call = r, kept
}

// sampleFor returns the profile's sample for an allocation, unless that is one allocator's call of another.
func (c *collector) sampleFor(h *heap, hit *engine.Hit) int {
	who, wanted := c.reader.Who(hit)
	if !wanted {
		return noSample
	}
	reading := c.reader.Stack(hit)
	if h.isInternal(hit.Point.Allocator, reading.Frames) {
		return noSample
	}
	for i := range reading.Frames {
		c.collected = c.collected || isScript(&reading.Frames[i])
	}
	return c.profile.Sample(stack.Task{PID: who.PID, TID: who.TID, Command: who.Command, Thread: who.Thread}, "", reading.Frames, reading.End.Reason)
}

func isScript(f *lang.Frame) bool {
	return f.Site != nil && len(f.Site.Calls) > 0 && f.Site.Calls[0].Lang != stack.Native
}

func (c *collector) leave(h *heap, hit *engine.Hit, r *request) {
	if !hit.Returned {
		return
	}
	a, arch := hit.Point.Allocator, hit.Regs.Arch
	everyBit := ^uint64(0) >> (64 - 8*arch.WordSize)
	addr := uint64(hit.Result) & everyBit
	if a.Out != 0 {
		word := make([]byte, arch.WordSize)
		_, err := hit.Memory.ReadAt(word, int64(r.out))
		if err != nil || int32(addr) != 0 {
			return
		}
		addr = arch.Word(word)
	}
	b := block{sample: int32(r.sample), amount: amount{r.weight, r.weight * float64(r.size)}, born: hit.Time.Sub(c.profile.Profile.Start)}
	switch {
	case a.Maps && addr == everyBit:
	case a.Maps:
		h.mapped(addr, r.size, b)
	case addr == 0 && r.size != 0 && r.old.objects > 0: // realloc has failed, and left its block alone
		h.keep(r.oldAddr, r.old, false)
	case addr != 0 && r.sample != noSample:
		h.allocated(addr, b, a.Out == 0 && hit.Event != nil && hit.Event.Tracked)
		c.samples++
	}
}
