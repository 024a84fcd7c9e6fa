package hotspot_test

import (
	"math/rand/v2"
	"testing"

	"github.com/fpstack/fpstack/internal/lang"
	"github.com/fpstack/fpstack/internal/lang/hotspot"
	"github.com/fpstack/fpstack/internal/lang/langtest"
	"github.com/fpstack/fpstack/internal/snapshot"
	"github.com/fpstack/fpstack/internal/testprog"
	"github.com/fpstack/fpstack/ptrace"
	"github.com/fpstack/fpstack/unwind"
)

func walkCapture(runtime lang.Runtime, walker *unwind.Walker, tid int, c *ptrace.Capture) *lang.Thread {
	thread := &lang.Thread{TID: tid, Regs: &c.Regs, Stack: &c.Stack}
	for walker.Start(&c.Regs, &c.Stack); walker.Next(); {
		thread.Frames = append(thread.Frames, lang.Frame{Frame: walker.Frame()})
	}
	thread.End = walker.End()
	runtime.Frames(thread)
	return thread
}

// dumpAll takes a runtime through a whole dump, and returns how many Java frames it has found.
func dumpAll(p *lang.Process, threads map[int]*ptrace.Capture, rules *unwind.Cache) (calls int) {
	runtime := hotspot.Detect(p)
	walker := rules.NewWalker(p.Space, unwind.Options{}, runtime.Stepper())
	dump := snapshot.Process{Space: p.Space}
	for tid, c := range threads {
		runtime.Prepare(tid)
		runtime.Capture(tid, &c.Regs, &c.Stack)
		thread := walkCapture(runtime, walker, tid, c)
		named := snapshot.Thread{TID: tid, RuntimeName: runtime.ThreadName(tid), End: thread.End}
		for _, f := range thread.Splice(nil, false) {
			if f.Site != nil {
				named.Frames = append(named.Frames, f.Site.Calls...)
			}
		}
		calls += len(named.Frames)
		dump.Threads = append(dump.Threads, named)
	}
	runtime.Describe(&dump)
	return calls + len(dump.Tasks)
}

// A flaky is memory in which a share of all reads have a word changed.
type flaky struct {
	langtest.Damaged
	random *rand.Rand
	oneIn  int
}

func (f *flaky) ReadAt(data []byte, addr int64) (int, error) {
	f.Edits = nil
	if f.random.IntN(f.oneIn) == 0 {
		flips := [...]uint64{1 << f.random.IntN(64), f.random.Uint64(), 1<<32 - 1}
		f.Edits = langtest.Edit(nil, byte(f.Reads), byte(f.random.Uint32()), flips[f.random.IntN(len(flips))])
	}
	return f.Damaged.ReadAt(data, addr)
}

func TestDamagedMemoryCostsOnlyFrames(t *testing.T) {
	eachJDK(t, 8, func(t *testing.T, j jdk) {
		var p *testprog.Program
		if j >= 21 {
			p = j.start(t, "-Djdk.virtualThreadScheduler.parallelism=3", "Virtual", "5")
		} else {
			p = startLocks(t, j, "")
		}
		process := langtest.Describe(t, p.PID)
		live := process.Memory.(*ptrace.Process)
		threads, err := live.Threads()
		if err != nil {
			t.Fatal(err)
		}
		capture := func() map[int]*ptrace.Capture {
			captures := map[int]*ptrace.Capture{}
			for _, thread := range threads {
				c := new(ptrace.Capture)
				if _, err := thread.Peek(c); err == nil {
					captures[thread.TID] = c
				}
			}
			return captures
		}
		rules := unwind.NewCache()
		process.Memory, _ = langtest.Remember(live)
		intact := dumpAll(&process, capture(), rules)
		rounds, differed := 30, 0
		if *sweep {
			rounds = 1000
		}
		for seed := range rounds {
			damaged := process
			damaged.Memory = &flaky{langtest.Damaged{ReaderAt: process.Memory}, rand.New(rand.NewPCG(uint64(seed), 0)), 1 + seed%8}
			if dumpAll(&damaged, capture(), rules) != intact {
				differed++
			}
		}
		if intact < 30 || differed == 0 {
			t.Errorf("it has %d frames, and damage changed that %d times", intact, differed)
		}
	})
}
