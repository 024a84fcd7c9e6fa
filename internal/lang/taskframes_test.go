package lang

import (
	"slices"
	"testing"

	"github.com/fpstack/fpstack/internal/stack"
)

func TestTaskFramesAreSharedAndBounded(t *testing.T) {
	site := []*Site{{Calls: []stack.Frame{{Function: "wait"}}}}
	var frames TaskFrames
	first, _ := frames.Of(site)
	second, fit := frames.Of(site)
	if !fit || &first[0] != &second[0] || first[0].Function != "wait" {
		t.Errorf("equal stacks gave %v and %v", first, second)
	}
	frames.total = maxTaskFrames
	if _, fit := frames.Of(slices.Repeat(site, 2)); !fit {
		t.Error("the stack that reaches the bound was left out")
	}
	if past, fit := frames.Of(slices.Repeat(site, 3)); fit || past != nil {
		t.Errorf("past the bound: %v", past)
	}
}
