package hotspot

import (
	"flag"
	"testing"

	"github.com/fpstack/fpstack/internal/lang/langtest"
	"github.com/fpstack/fpstack/internal/testprog"
)

var samples = flag.Int("samples", 500, "how many samples to check")

// The methods are tiny and none is inlined, so many samples fall in prologues and epilogues.
func TestSamplesAreWholeAndRight(t *testing.T) {
	const chain = "void Busy.main(java.lang.String[]);void Busy.outer(int);long Busy.middle(long, java.lang.String[]);long Busy.inner(long)"
	p := startJava(t, "-XX:+PreserveFramePointer")
	langtest.CheckSamples(t, *samples, nil, func() string {
		return testprog.Must(t, testprog.FpstackCommand(t, "record", "-p", p.PID, "--thread", "^java$", "-F", 2000, "-d", "500ms", "--no-lines", "--format", "folded"))
	}, langtest.Chains("JavaMain;call_stub;"+chain))
}
