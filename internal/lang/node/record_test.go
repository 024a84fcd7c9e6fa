package node

import (
	"flag"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fpstack/fpstack/internal/testprog"
)

var (
	samples = flag.Int("samples", 500, "how many samples of each Node.js to check")
	rate    = flag.Int("rate", 2000, "samples a second")
	span    = flag.Duration("span", 400*time.Millisecond, "the length of each recording")
	v8Flags = flag.String("v8", "", "flags for the sampled Node.js, such as --no-opt")
)

// rightStack reports whether a stack of busy.js is whole, all named, and the start of one of its chains.
func rightStack(folded string) bool {
	const chains = "|a1 a2 a3 |b1 b2 b3 |c1 c2 c3 "
	_, inner, found := strings.Cut(folded, ";(anonymous);main")
	got := "|"
	for name := range strings.SplitSeq(inner, ";") {
		if ours.MatchString(name) {
			got += name + " "
		}
	}
	return found && strings.HasPrefix(folded, "_start;") && strings.Contains(chains, got) && !strings.Contains(folded, "[unknown]")
}

var ours = regexp.MustCompile(`^(main|[abc]\d|\(anonymous\))$`)

// checkSamples samples a script until it has enough samples, and all the wanted frames among them.
func checkSamples(t *testing.T, node, script string, wanted []string, right func(folded string) bool) {
	p := testprog.Start(t, node, append(strings.Fields(*v8Flags), fixture(t, script))...)
	total, bad := 0, 0
	for testprog.Undecided(bad, total, *samples) || len(wanted) > 0 {
		result := testprog.Fpstack(t, "record", "-p", p.PID, "-F", *rate, "-d", *span, "--no-lines", "--format", "folded")
		if result.Status != 0 || total > 20**samples {
			t.Fatalf("after %d samples, %q is still missing: %+v", total, wanted, result)
		}
		wanted = slices.DeleteFunc(wanted, func(name string) bool { return strings.Contains(result.Stdout, name) })
		for folded, count := range testprog.Folded(t, result.Stdout) {
			if strings.Contains(folded, ";node::(anonymous namespace)::PlatformWorkerThread") {
				continue // compilers and collectors, which run no JavaScript
			}
			if total += count; !right(folded) {
				bad += count
				t.Log(count, folded[max(len(folded)-200, 0):])
			}
		}
	}
	t.Logf("%d of %d samples are wrong", bad, total)
	if bad*100 > total {
		t.Error("that is more than 1%")
	}
}

func TestSamplesAreWholeAndRight(t *testing.T) {
	eachNode(t, func(t *testing.T, node string) {
		checkSamples(t, node, "busy.js", []string{";a3", ";b2", ";c3"}, rightStack)
	})
}

// With no known chain to compare, every stack must still be whole and every frame named.
func TestSamplesOfVariedWorkAreWhole(t *testing.T) {
	if *samples < 5000 {
		t.Skip("it takes -samples 5000 to tell 1% from chance")
	}
	eachNode(t, func(t *testing.T, node string) {
		checkSamples(t, node, "varied.js", []string{";(wasm)", "node::worker::Worker::Run"}, func(folded string) bool {
			return !strings.Contains(folded, "[incomplete]") && !strings.Contains(folded, "[unknown]")
		})
	})
}
