package main

import (
	"fmt"
	"runtime"
	"testing"
	"time"

	"github.com/fpstack/fpstack/ptrace"
	"github.com/fpstack/fpstack/symbols"
	"github.com/fpstack/fpstack/unwind"
)

// walk unwinds one capture again and again, through the library. A time would judge the machine
// as much as the code, so it takes turns with Go's own unwinder, on a stack as deep.
func (b *bench) walk() {
	const rounds, walks, most = 51, 4000, 1
	t := b.startNative(alone)
	defer t.end()
	process := must(ptrace.Open(t.cmd.Process.Pid))
	defer process.Close()
	modules := symbols.NewCache(symbols.Options{})
	defer modules.Close()
	space := modules.NewSpace(symbols.Target{Arch: process.Arch(), Memory: process, Proc: process.Dir()}, must(process.Mappings()))
	var capture ptrace.Capture
	var err error
	ptrace.Trace(func(tracer *ptrace.Tracer) bool {
		err = tracer.Stop(process.Thread(process.PID()), &capture)
		return false
	})
	check(err)

	walker, frames := unwind.NewCache().NewWalker(space, unwind.Options{}), 0
	walk := func() {
		frames = 0
		for walker.Start(&capture.Regs, &capture.Stack); walker.Next(); {
			frames++
		}
	}
	allocations := testing.AllocsPerRun(100, walk)
	if frames <= usualDepth || walker.End().Reason != unwind.Root {
		failf("the walk gave %d frames, and ended with: %v", frames, walker.End().Reason)
	}
	if allocations > 0 {
		failf("a walk with warm rules makes %v allocations", allocations)
	}
	var ours, theirs []float64
	pcs := make([]uintptr, 2*usualDepth)
	for range rounds {
		ours = append(ours, timeEach(walks, walk)/float64(frames))
		below(usualDepth, func() {
			var depth int
			each := timeEach(walks, func() { depth = runtime.Callers(0, pcs) })
			theirs = append(theirs, each/float64(depth))
		})
	}
	const peer = "`runtime.Callers`"
	b.judge("Unwinding a frame with warm rules, and no allocation", seconds(median(ours)), peer+" "+seconds(median(theirs)),
		medianWithin(ours).over(medianWithin(theirs)), most, fmt.Sprintf("≤ %v × %s", most, peer))
}

func timeEach(times int, work func()) (seconds float64) {
	start := time.Now()
	for range times {
		work()
	}
	return time.Since(start).Seconds() / float64(times)
}

//go:noinline
func below(calls int, work func()) {
	if calls == 0 {
		work()
	} else {
		below(calls-1, work)
	}
}
