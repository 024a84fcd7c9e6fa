package diagnose_test

import (
	"flag"
	"slices"
	"testing"

	"github.com/fpstack/fpstack/internal/diagnose"
	"github.com/fpstack/fpstack/internal/session"
	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/internal/testprog"
	"github.com/fpstack/fpstack/ptrace"
	"github.com/fpstack/fpstack/symbols"
)

var healthyDumps = flag.Int("healthy", 150, "how often to dump the busy, healthy program")

func TestHealthyProgramGetsNoVerdict(t *testing.T) {
	t.Parallel()
	p := testprog.Start(t, glibc(t, "hang"), "healthy")
	owned, cycles := 0, 0
	for dumps := 0; dumps < *healthyDumps || owned == 0; dumps++ {
		dump, err := session.Dump([]int{p.PID}, session.Options{Symbols: symbols.Options{NoLines: true}})
		if err != nil || dumps > 100**healthyDumps {
			t.Fatalf("after %d dumps, with %d waits for an owner: %v", dumps, owned, err)
		}
		process := dump.Processes[0]
		owners := map[int]int{}
		for _, thread := range process.Threads {
			if w := thread.Wait; w != nil && w.Kind == stack.WaitMutex && w.Owner != 0 {
				owners[thread.TID] = w.Owner
				if owned++; owners[w.Owner] == thread.TID {
					cycles++
				}
				if w.OwnerGone != "" || w.Owner == thread.TID {
					t.Errorf("thread %d is %v", thread.TID, w)
				}
			}
		}
		if len(process.Findings)+len(process.Deadlocks) > 0 {
			t.Fatalf("findings %+v", process.Findings)
		}
	}
	t.Logf("%d waits for an owner; %d seemed to be a cycle at first sight", owned, cycles)
}

// The test above depends on luck. Here the first look is sure to show a cycle: the holder of
// a lock is said to wait for it, as it did just before it got it. The control really does.
func TestSecondLookRefutesAStaleCycle(t *testing.T) {
	t.Parallel()
	for scene, want := range map[string]int{"held": 0, "self": 1} {
		p := settled(t, glibc(t, "hang"), scene)
		dump := testprog.Dump(t, p.PID)
		waiter := dump.Threads[0]
		holder := &dump.Threads[slices.IndexFunc(dump.Threads, func(t stack.Thread) bool { return t.TID == waiter.Wait.Owner })]
		holder.Syscall, holder.Frames, holder.Wait, dump.Findings = waiter.Syscall, waiter.Frames, nil, nil

		process, err := ptrace.Open(p.PID)
		if err != nil {
			t.Fatal(err)
		}
		defer process.Close()
		mappings, _ := process.Mappings()
		modules := symbols.NewCache(symbols.Options{})
		defer modules.Close()
		space := modules.NewSpace(symbols.Target{Arch: process.Arch(), Memory: process, Proc: process.Dir()}, mappings)
		diagnose.Explain([]diagnose.Process{{Dump: &dump, Space: space, Memory: process}})
		if holder.Wait == nil || holder.Wait.What != "mutex ledger" || holder.Wait.Owner != want*holder.TID || len(dump.Findings) != want {
			t.Errorf("%s: the holder is %v, and the findings are %+v", scene, holder.Wait, dump.Findings)
		}
	}
}
