package python

import (
	"flag"
	"regexp"
	"strings"
	"testing"

	"github.com/fpstack/fpstack/internal/testprog"
)

var samples = flag.Int("samples", 400, "how many samples of each interpreter to check")

func TestSamplesAreWholeAndRight(t *testing.T) {
	const chains = "a1 a2 a3 |b1 b2 b3 |g1 g2 g3 |k1 c_outer c_inner k2 k3 "
	ours := regexp.MustCompile(`^(<module>|main|[abgk]\d|c_outer|c_inner)$`)
	right := func(folded string) bool {
		_, inner, found := strings.Cut(folded, ";<module>;main")
		got := "|"
		for name := range strings.SplitSeq(inner, ";") {
			if ours.MatchString(name) {
				got += name + " "
			}
		}
		return found && !strings.HasPrefix(folded, "[incomplete]") && strings.Contains("|"+chains, got) &&
			!strings.Contains(folded, "_PyEval_EvalFrameDefault")
	}
	eachBuild(t, func(t *testing.T, b build) {
		p := testprog.Spawn(t, b.command(t, "busy.py"))
		p.Expect("ready")
		total, bad, all := 0, 0, ""
		for testprog.Undecided(bad, total, *samples) {
			out := b.fpstack(t, "record", "-p", p.PID, "-F", 2000, "-d", "300ms", "--no-lines", "--format", "folded")
			all += out
			for folded, count := range testprog.Folded(t, out) {
				if total += count; !right(folded) {
					bad += count
					t.Log(count, folded)
				}
			}
		}
		t.Logf("%d of %d samples are wrong", bad, total)
		if bad*100 > total {
			t.Error("that is more than 1%")
		}
		for _, leaf := range []string{";a3", ";b2", ";g2", ";c_inner"} {
			if !strings.Contains(all, leaf) {
				t.Errorf("no sample has %s", leaf)
			}
		}
	})
}
