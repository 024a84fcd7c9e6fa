package endtoend_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/fpstack/fpstack/internal/testprog"
)

func TestAVeryDeepRecursionIsWholeInLittleMemory(t *testing.T) {
	testprog.Slow(t)
	p := testprog.Start(t, testprog.C(t, "awkward/deep.c"), "1", "3000000")
	p.AwaitBlocked(2)
	r := testprog.Run(t, testprog.Command("/bin/sh", "-c", `ulimit -d 400000 && exec "$0" --no-lines "$1"`, testprog.StaticBinary(t), fmt.Sprint(p.PID)))
	if !strings.Contains(r.Stdout, "comes 1,000,000 times, down to #3000001\n  #3000002 ") || strings.Contains(r.Stdout, "ends early") {
		t.Errorf("%.2000s%.500s", r.Stdout, r.Stderr)
	}
}

func TestJSONHasEveryTurnOfARecursion(t *testing.T) {
	const depth = 10_000
	p := testprog.Start(t, testprog.C(t, "awkward/deep.c"), "3", fmt.Sprint(depth))
	p.AwaitBlocked(4)
	// For values, each frame is kept as it is.
	folded, plain := testprog.Dump(t, p.PID), testprog.Dump(t, p.PID, "--args")
	for i, thread := range folded.Threads[1:] {
		want := plain.Threads[1+i].Frames
		if len(thread.Frames) != len(want) || len(want) < depth {
			t.Fatalf("%d frames, and %d with --args", len(thread.Frames), len(want))
		}
		for j, f := range thread.Frames {
			if f.PC != want[j].PC || f.Function != want[j].Function {
				t.Fatalf("frame %d is %+v, and with --args %+v", j, f, want[j])
			}
		}
	}
}
