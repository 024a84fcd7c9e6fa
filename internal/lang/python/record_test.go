package python

import (
	"flag"
	"regexp"
	"strings"
	"testing"

	"github.com/fpstack/fpstack/internal/lang/langtest"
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
		langtest.CheckSamples(t, *samples, []string{";a3", ";b2", ";g2", ";c_inner"}, func() string {
			return b.fpstack(t, "record", "-p", p.PID, "-F", 2000, "-d", "300ms", "--no-lines", "--format", "folded")
		}, right)
	})
}
