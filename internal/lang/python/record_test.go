package python

import (
	"flag"
	"testing"

	"github.com/fpstack/fpstack/internal/lang/langtest"
	"github.com/fpstack/fpstack/internal/testprog"
)

var samples = flag.Int("samples", 400, "how many samples of each interpreter to check")

func TestSamplesAreWholeAndRight(t *testing.T) {
	const root = "<module>;main;"
	judge := langtest.Chains(root+"a1;a2;a3", root+"b1;b2;b3", root+"g1;g2;g3", root+"k1;c_outer;c_inner;k2;k3")
	eachBuild(t, func(t *testing.T, b build) {
		p := testprog.Spawn(t, b.command(t, "busy.py"))
		p.Expect("ready")
		langtest.CheckSamples(t, *samples, []string{";a3", ";b2", ";g2", ";c_inner"}, func() string {
			return b.fpstack(t, "record", "-p", p.PID, "-F", 2000, "-d", "300ms", "--no-lines", "--format", "folded")
		}, judge)
	})
}
