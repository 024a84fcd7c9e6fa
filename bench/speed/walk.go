package main

import (
	"fmt"
	"testing"
	"time"

	"github.com/fpstack/fpstack/ptrace"
	"github.com/fpstack/fpstack/symbols"
	"github.com/fpstack/fpstack/unwind"
)

// walk unwinds one capture again and again, through the library.
func (b *bench) walk() {
	const rounds, walks, most = 21, 10_000, 50e-9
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
	var times []float64
	for range rounds {
		start := time.Now()
		for range walks {
			walk()
		}
		times = append(times, time.Since(start).Seconds()/float64(walks*frames))
	}
	each := median(times)
	b.row(againstPeers, each <= most && allocations == 0, "Unwinding a frame with warm rules",
		fmt.Sprintf("%s, %v allocations", seconds(each), allocations), "", "", "≤ "+seconds(most)+", none")
}
