package ruby

import (
	"testing"

	"github.com/fpstack/fpstack/internal/lang/langtest"
)

func TestDamagedMemoryIsSurvived(t *testing.T) {
	eachBuild(t, func(t *testing.T, b build) {
		p, _ := b.startParked(t)
		if calls := langtest.CheckDamage(t, p.PID, Detect, 300); calls < 20 {
			t.Errorf("without damage there are only %d calls", calls)
		}
	})
}
