package lang

import (
	"testing"
	"time"
)

func TestAnAllowanceRunsOutAndComesBack(t *testing.T) {
	warned := false
	a := Allowance{Warn: func(string) { warned = true }}
	if !a.Afford(mostOwed) || warned || a.Afford(mostOwed) || !warned || !a.Afford(cheap-1) {
		t.Errorf("%d is owed; warned: %v", a.owed, warned)
	}
	if a.settled = a.settled.Add(-time.Minute); !a.Afford(mostOwed) {
		t.Errorf("%d is owed after a minute", a.owed)
	}
}
