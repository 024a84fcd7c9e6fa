package langtest

import (
	"slices"
	"strings"
	"testing"

	"github.com/fpstack/fpstack/internal/testprog"
)

// A Verdict is what a test makes of one sampled stack.
type Verdict int

// The verdicts.
const (
	Right Verdict = iota
	Short         // calls are missing or unknown, and the stack says so; what it has is true
	Wrong         // the program cannot have this stack, or calls are missing with no word
)

// Admits reports whether a folded stack says that it lacks something.
func Admits(stack string) bool {
	return strings.Contains(stack, "[incomplete]") || strings.Contains(stack, "[unknown]")
}

// Chains judges the stacks of a program that runs through known chains of calls, each given from
// its root with ";" between the names. Frames that are in no chain are ignored. A stack must be the
// start of a chain, at least as far as they all agree. One that admits to a gap may skip calls.
func Chains(chains ...string) func(stack string) Verdict {
	var split [][]string
	known := map[string]bool{}
	for _, chain := range chains {
		split = append(split, strings.Split(chain, ";"))
		for name := range strings.SplitSeq(chain, ";") {
			known[name] = true
		}
	}
	shared := split[0]
	for _, chain := range split {
		for !startsWith(chain, shared) {
			shared = shared[:len(shared)-1]
		}
	}
	if len(split) == 1 {
		shared = shared[:1]
	}
	return func(stack string) Verdict {
		got := slices.DeleteFunc(strings.Split(stack, ";"), func(name string) bool { return !known[name] })
		for _, chain := range split {
			switch {
			case Admits(stack) && hasInOrder(chain, got):
				return Short
			case startsWith(chain, got) && startsWith(got, shared):
				return Right
			}
		}
		return Wrong
	}
}

func startsWith(names, start []string) bool {
	return len(start) <= len(names) && slices.Equal(names[:len(start)], start)
}

func hasInOrder(chain, names []string) bool {
	for _, name := range chain {
		if len(names) > 0 && names[0] == name {
			names = names[1:]
		}
	}
	return len(names) == 0
}

// CheckSamples records folded stacks until it has enough samples, and all the wanted text among
// them. It fails the test if any is wrong, or if more than 1% are short, beyond what chance explains.
func CheckSamples(t *testing.T, enough int, wanted []string, record func() (folded string), judge func(stack string) Verdict) {
	t.Helper()
	wanted = slices.Clone(wanted)
	var counts, logged [Wrong + 1]int
	total := 0
	for total < enough || len(wanted) > 0 {
		if total > 20*enough {
			t.Fatalf("after %d samples, %q is still missing", total, wanted)
		}
		folded := record()
		wanted = slices.DeleteFunc(wanted, func(name string) bool { return strings.Contains(folded, name) })
		for stack, count := range testprog.Folded(t, folded) {
			if testprog.Stackless(stack) {
				continue
			}
			verdict := judge(stack)
			counts[verdict] += count
			total += count
			end := stack[max(len(stack)-400, 0):]
			const mostLogged = 10
			logged[verdict]++
			switch {
			case logged[verdict] > mostLogged:
			case verdict == Wrong:
				t.Errorf("wrong, %d times: %s", count, end)
			case verdict == Short:
				t.Logf("short, %d times: %s", count, end)
			}
		}
	}
	t.Logf("of %d samples, %d are wrong and %d short", total, counts[Wrong], counts[Short])
	if beyondChance(counts[Short], total) {
		t.Error("more than 1% are short")
	}
}

// beyondChance reports whether count is over 1% of total by more than four standard deviations.
func beyondChance(count, total int) bool {
	expected := float64(total) / 100
	excess := float64(count) - expected
	return excess > 0 && excess*excess > 16*expected
}
