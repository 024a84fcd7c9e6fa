package python

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"testing"

	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/internal/testprog"
	"github.com/google/go-cmp/cmp"
)

func frameOf(t *testing.T, frames []stack.Frame, function string) stack.Frame {
	t.Helper()
	i := slices.IndexFunc(frames, func(f stack.Frame) bool { return f.Function == function })
	if i < 0 {
		t.Fatalf("%s is not in %s", function, testprog.Functions(frames))
	}
	return frames[i]
}

func byName(variables []stack.Variable) map[string]string {
	values := map[string]string{}
	for _, v := range variables {
		values[v.Name] = v.Value
	}
	return values
}

func TestValuesMatchRepr(t *testing.T) {
	eachBuild(t, func(t *testing.T, b build) {
		p := testprog.Spawn(t, b.command(t, "values.py"))
		var want map[string]string
		if err := json.Unmarshal([]byte(p.Expect("ready")), &want); err != nil {
			t.Fatal(err)
		}
		awaitCalls(t, p.PID, 1)
		f := frameOf(t, b.dump(t, "--args", "--locals", p.PID).Threads[0].Frames, "outer.<locals>.holds")
		if diff := cmp.Diff(want, byName(slices.Concat(f.Args, f.Locals))); diff != "" {
			t.Errorf("-repr +dump:\n%s", diff)
		}
		if len(f.Args) != 5 || f.Args[0] != (stack.Variable{Name: "count", Type: "int", Value: "3"}) {
			t.Errorf("the arguments are %+v", f.Args)
		}
	})
}

// The objects of a running thread are freed within microseconds.
func TestValuesOfARunningThreadAreOfOneMoment(t *testing.T) {
	eachKind(t, func(t *testing.T, b build) {
		p := testprog.Spawn(t, b.command(t, "values.py", "busy"))
		p.Expect("ready")
		for checked := 0; checked < 10; {
			frames := b.dump(t, "--locals", p.PID).Threads[0].Frames
			i := slices.IndexFunc(frames, func(f stack.Frame) bool { return f.Function == "counts" && f.Line >= 16 })
			if i < 0 {
				continue // it is between two rounds
			}
			checked++
			got := byName(frames[i].Locals)
			n, _ := strconv.Atoi(got["i"])
			if got["text"] != "'"+got["i"]+"'" || got["pair"] != fmt.Sprintf("(%d, [%.1f])", n, float64(n)/2) || frames[i].Args != nil {
				t.Errorf("got %v", got)
			}
		}
	})
}
