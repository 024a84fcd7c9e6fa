package node

import (
	"flag"
	"regexp"
	"strings"
	"testing"

	"github.com/fpstack/fpstack/internal/testprog"
)

var (
	samples = flag.Int("samples", 500, "how many samples of each Node.js to check")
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

func TestSamplesAreWholeAndRight(t *testing.T) {
	eachNode(t, func(t *testing.T, node string) {
		p := testprog.Start(t, node, append(strings.Fields(*v8Flags), fixture(t, "busy.js"))...)
		total, bad, all := 0, 0, ""
		for total < *samples || !strings.Contains(all, ";a3") || !strings.Contains(all, ";b2") || !strings.Contains(all, ";c3") {
			result := testprog.Fpstack(t, "record", "-p", p.PID, "--thread", p.PID, "-F", 2000, "-d", "500ms", "--no-lines", "--format", "folded")
			if all += result.Stdout; result.Status != 0 || total > 10**samples {
				t.Fatalf("after %d samples: %+v", total, result)
			}
			for folded, count := range testprog.Folded(t, result.Stdout) {
				if total += count; !rightStack(folded) {
					bad += count
					t.Log(count, folded[max(len(folded)-200, 0):])
				}
			}
		}
		t.Logf("%d of %d samples are wrong", bad, total)
		if bad*100 > total {
			t.Error("that is more than 1%")
		}
	})
}
