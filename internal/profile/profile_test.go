package profile

import (
	"testing"

	"github.com/fpstack/fpstack/internal/stack"
)

func TestAStackWithAnUnprovedCallIsNotWhole(t *testing.T) {
	sample := func(count int64, function string) stack.Sample {
		location := &stack.Location{Frames: []stack.Frame{{Function: function}}}
		return stack.Sample{Stack: []*stack.Location{location}, End: stack.Root, Values: []int64{count}}
	}
	b := Builder{Profile: stack.Profile{Samples: []stack.Sample{sample(3, "main"), sample(1, stack.Unknown)}}}
	if share, otherwise := b.Whole(); share != 0.75 || otherwise != "calls that could not be proved" {
		t.Errorf("%v whole, and otherwise %q", share, otherwise)
	}
}
