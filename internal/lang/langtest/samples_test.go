package langtest

import "testing"

func TestChainsTellsWrongFromShort(t *testing.T) {
	judge := Chains("main;a1;a2", "main;b1;b2")
	for stack, want := range map[string]Verdict{
		"_start;main":                    Right,
		"_start;main;a1;memcpy;a2;write": Right,
		"[incomplete];a2":                Short,
		"_start;main;[unknown];b2":       Short,
		"_start;main;a2":                 Wrong,
		"_start;main;a1;a1":              Wrong,
		"_start;interpreter":             Wrong,
		"[incomplete];a1;b2":             Wrong,
	} {
		if got := judge(stack); got != want {
			t.Errorf("%s: got %d, want %d", stack, got, want)
		}
	}
}
