package intern

import (
	"slices"
	"testing"
)

func TestNumbersFollowFirstSight(t *testing.T) {
	var names Table[string]
	var stacks Stacks
	got := []int32{names.ID("b"), names.ID(""), names.ID("b"),
		stacks.ID([]int32{1, 2}), stacks.ID(nil), stacks.ID([]int32{2, 1}), stacks.ID([]int32{1, 2}), stacks.ID([]int32{0})}
	if want := []int32{0, 1, 0, 0, 1, 2, 0, 3}; !slices.Equal(got, want) || !slices.Equal(names.Values, []string{"b", ""}) {
		t.Errorf("got %v and %q, want %v", got, names.Values, want)
	}
}
