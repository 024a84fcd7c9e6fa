package diagnose_test

import (
	"flag"
	"slices"
	"testing"

	"github.com/fpstack/fpstack/internal/diagnose"
	"github.com/fpstack/fpstack/internal/dump"
	"github.com/fpstack/fpstack/internal/snapshot"
	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/internal/target"
	"github.com/fpstack/fpstack/internal/testprog"
	"github.com/fpstack/fpstack/symbols"
)

var healthyDumps = flag.Int("healthy", 150, "how often to dump the busy, healthy program")

func TestHealthyProgramGetsNoVerdict(t *testing.T) {
	testprog.Slow(t)
	t.Parallel()
	p := testprog.Start(t, glibc(t, "hang"), "healthy")
	owned, cycles := 0, 0
	for dumps := 0; dumps < *healthyDumps || owned == 0; dumps++ {
		dump, err := dump.Live([]int{p.PID}, target.Options{Symbols: symbols.Options{NoLines: true}}, target.Plan{})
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
		session := target.NewSession(target.Options{})
		defer session.Close()
		taken, err := session.Snapshot(p.PID, target.Plan{})
		if err != nil {
			t.Fatal(err)
		}
		defer taken.Close()
		taken.Name()
		process := &taken.Process
		waiter, holder := &process.Threads[0], process.Thread(testprog.Dump(t, p.PID).Threads[0].Wait.Owner)
		holder.Call, holder.Frames = waiter.Call, waiter.Frames

		diagnose.Explain([]*snapshot.Process{process})
		owners := slices.Repeat([]snapshot.Node{snapshot.ThreadNode(holder.TID)}, want)
		if holder.Wait == nil || holder.Wait.What != "mutex ledger" || !slices.Equal(holder.Wait.Owners, owners) || len(process.Findings) != want {
			t.Errorf("%s: the holder is %v, and the findings are %+v", scene, holder.Wait, process.Findings)
		}
	}
}
