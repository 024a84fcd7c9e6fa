package langtest

import (
	"slices"
	"strings"
	"testing"

	"github.com/fpstack/fpstack/internal/testprog"
)

// CheckSamples records folded stacks until it has enough samples, and all the wanted text
// among them. It fails the test if more than 1% of them are not right.
func CheckSamples(t *testing.T, enough int, wanted []string, record func() (folded string), right func(stack string) bool) {
	t.Helper()
	total, bad := 0, 0
	for testprog.Undecided(bad, total, enough) || len(wanted) > 0 {
		if total > 20*enough {
			t.Fatalf("after %d samples, %q is still missing", total, wanted)
		}
		folded := record()
		wanted = slices.DeleteFunc(wanted, func(name string) bool { return strings.Contains(folded, name) })
		for stack, count := range testprog.Folded(t, folded) {
			if total += count; !right(stack) {
				bad += count
				t.Log(count, stack[max(len(stack)-300, 0):])
			}
		}
	}
	t.Logf("%d of %d samples are wrong", bad, total)
	if bad*100 > total {
		t.Error("that is more than 1%")
	}
}
