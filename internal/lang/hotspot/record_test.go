package hotspot

import (
	"flag"
	"strings"
	"testing"

	"github.com/fpstack/fpstack/internal/testprog"
)

var samples = flag.Int("samples", 500, "how many samples to check")

// The methods are tiny and none is inlined, so many samples fall in prologues and epilogues.
func TestSamplesAreWholeAndRight(t *testing.T) {
	const chain = "void Busy.main(java.lang.String[]);void Busy.outer(int);long Busy.middle(long, java.lang.String[]);long Busy.inner(long)"
	p := startJava(t, "-XX:+PreserveFramePointer")
	total, bad := 0, 0
	for testprog.Undecided(bad, total, *samples) {
		result := testprog.Fpstack(t, "record", "-p", p.PID, "--thread", "^java$", "-F", 2000, "-d", "500ms", "--no-lines", "--format", "folded")
		if result.Status != 0 {
			t.Fatalf("%+v", result)
		}
		for folded, count := range testprog.Folded(t, result.Stdout) {
			native, java, _ := strings.Cut(folded, ";call_stub;")
			if total += count; !strings.Contains(native, ";JavaMain;") || java == "" || !strings.HasPrefix(chain, java) {
				bad += count
				t.Log(count, folded)
			}
		}
	}
	t.Logf("%d of %d samples are wrong", bad, total)
	if bad*100 > total {
		t.Error("that is more than 1%")
	}
}
