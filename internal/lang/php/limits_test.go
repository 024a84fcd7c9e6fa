package php

import (
	"testing"

	"github.com/fpstack/fpstack/internal/lang/langtest"
)

func TestDamagedMemoryIsSurvived(t *testing.T) {
	eachBuild(t, func(t *testing.T, b installed) {
		p, _ := b.startParked(t)
		if calls := langtest.CheckDamage(t, p.PID, Detect, 300); calls < 15 {
			t.Errorf("without damage there are only %d calls", calls)
		}
	})
}
