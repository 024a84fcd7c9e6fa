package main

import "testing"

func TestMoreRunsSettleACloseRatio(t *testing.T) {
	// Times that vary by a tenth, around a ratio of 0.48.
	ratio := func(runs int) interval {
		var ours, theirs []float64
		for i := range runs {
			noise := 0.95 + 0.1*float64(i)/float64(runs-1)
			ours, theirs = append(ours, 48*noise), append(theirs, 100*noise)
		}
		return medianWithin(ours).over(medianWithin(theirs))
	}
	if few, many := ratio(5), ratio(200); !few.holds(0.5) || many.holds(0.5) || !many.holds(0.48) {
		t.Errorf("of 5 runs: %v; of 200: %v", few, many)
	}
}
