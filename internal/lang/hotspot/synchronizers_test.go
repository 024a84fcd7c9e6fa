package hotspot_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/fpstack/fpstack/internal/lang/hotspot"
	"github.com/fpstack/fpstack/internal/lang/langtest"
	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/internal/testprog"
)

func missesLocks(p *stack.Process) bool {
	return strings.Contains(strings.Join(p.Warnings, "\n"), "may not be listed")
}

func checkHoard(t *testing.T, p *stack.Process) {
	t.Helper()
	want := []string{"Locks$Claim", "ReentrantLock", "ReentrantReadWriteLock"}
	if got := threadsByName(p)["hoarder"].Holds; !slices.Equal(got, want) {
		t.Errorf("the hoarder holds %q, with %q", got, p.Warnings)
	}
}

func checkStepping(t *testing.T, p *testprog.Program) {
	t.Helper()
	process := langtest.Describe(t, p.PID)
	if classes, exact := hotspot.StepThroughHeap(&process); !exact || !classes["java.lang.Class"] {
		t.Errorf("stepping through the heap goes astray, after objects of %d classes", len(classes))
	}
}

func TestALargeHeapIsSearchedOnRequest(t *testing.T) {
	testprog.Slow(t)
	p := startLocks(t, 17, "-Xmx400m -Dballast=280000000")
	usual := testprog.Dump(t, p.PID, "--no-lines")
	if held := threadsByName(&usual)["hoarder"].Holds; len(held) > 0 || !strings.Contains(strings.Join(usual.Warnings, "\n"), "--locks") {
		t.Errorf("the hoarder holds %q, with %q", held, usual.Warnings)
	}
	asked := testprog.Dump(t, p.PID, "--no-lines", "--locks")
	checkHoard(t, &asked)
}
