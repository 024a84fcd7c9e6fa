package sampler

import (
	"math"
	"math/rand/v2"
	"testing"
	"time"
)

// simulate runs a thread that is always on a CPU, and in function 1 for a quarter of the time. seen says whether
// a tick catches it. It returns the periods that each function gets, and the largest weight of a sample.
func simulate(ticks int, seen func(tick int, random *rand.Rand) bool) (got [2]float64, largest int64) {
	var a account
	random := rand.New(rand.NewPCG(1, 2))
	for tick := range ticks {
		a.charge(1, mostRecent)
		function := 0
		if random.Float64() < 0.25 {
			function = 1
		}
		if seen(tick, random) {
			weight := a.weigh(1)
			a.remember(function)
			got[function] += float64(weight)
			largest = max(largest, weight)
		}
	}
	a.settle(func(function int) { got[function]++ })
	return got, largest
}

func TestWeightsAddUpToTheCPUTime(t *testing.T) {
	const ticks = 20_000
	for name, c := range map[string]struct {
		seen    func(int, *rand.Rand) bool
		largest int64
	}{
		"every tick":      {func(int, *rand.Rand) bool { return true }, 1},
		"half of them":    {func(_ int, r *rand.Rand) bool { return r.IntN(2) == 0 }, 6},
		"a fifth of them": {func(_ int, r *rand.Rand) bool { return r.IntN(5) == 0 }, 16},
		"after a stall":   {func(tick int, _ *rand.Rand) bool { return tick%100 >= 20 }, 4},
	} {
		got, largest := simulate(ticks, c.seen)
		total := got[0] + got[1]
		if math.Abs(total-ticks) > 10 || math.Abs(got[1]/total-0.25) > 0.01 || largest > c.largest {
			t.Errorf("%s: %v periods, and at most %d at once", name, got, largest)
		}
	}
}

func TestASteadyThreadsSamplesEachCountOnce(t *testing.T) {
	var a account
	random := rand.New(rand.NewPCG(1, 2))
	last := 0.5
	for tick := range 1000 {
		phase := random.Float64()
		a.charge(1+phase-last, mostRecent)
		last = phase
		if weight := a.weigh(1); weight != 1 {
			t.Fatalf("sample %d counts as %d", tick, weight)
		}
	}
}

func TestTimeFromLongAgoIsNotGivenToWhatRunsNow(t *testing.T) {
	got, _ := simulate(1100, func(tick int, _ *rand.Rand) bool { return tick >= 1000 })
	if total := got[0] + got[1]; total < 100 || total > 100+mostRecent {
		t.Errorf("100 ticks were given %v periods", total)
	}
}

func TestSamplesBeyondTheCPUTimeCountForNothing(t *testing.T) {
	var a account
	var total int64
	for range 1000 {
		a.charge(0.1, mostRecent)
		total += a.weigh(1)
	}
	if total < 100 || total > 100+spread {
		t.Errorf("100 periods of CPU time were given %d", total)
	}
}

func TestCallsAreHeldToTheSystemTime(t *testing.T) {
	const period, ticks = 10 * time.Millisecond, 1000
	for _, c := range []struct{ system, drawn, want float64 }{{0.04, 1, 0.04}, {0.5, 0.5, 0.5}, {0.9, 0.25, 0.25}} {
		var b callBudget
		kept := 0.0
		for tick := range ticks {
			systemTime := func() time.Duration {
				return time.Duration(c.system * float64(tick) * float64(period)).Truncate(period)
			}
			if math.Mod(float64(tick)*c.drawn, 1) < c.drawn && b.allows(period, systemTime) {
				b.left -= period
				kept++
			}
		}
		if math.Abs(kept/ticks-c.want) > 0.01 {
			t.Errorf("%+v: %v are in calls", c, kept/ticks)
		}
	}
}
