package dumpview

const (
	maxCycle   = 128 // the frames in the longest cycle that is looked for
	minRepeats = 3
	minSaved   = 4 // lines that folding must save, to be worth the line that says so
)

// A run is frames [start, start+length), and then the same again until it has come repeats times.
type run struct{ start, length, repeats int }

func (r run) end() int { return r.start + r.length*r.repeats }

// fold covers a stack with runs: one for each recursion, and one for each other frame.
func fold(ids []int32) []run {
	var runs []run
	for at := 0; at < len(ids); {
		best := run{at, 1, 1}
		rest := ids[at:]
		for length := 1; length <= maxCycle && length*minRepeats <= len(rest); length++ {
			if best.repeats > 1 && length%best.length == 0 && length < best.end()-at {
				continue // the cycle already found, taken several times
			}
			same := length
			for same < len(rest) && rest[same] == rest[same-length] {
				same++
			}
			r := run{at, length, same / length}
			if r.repeats >= minRepeats && length*(r.repeats-1) >= minSaved && r.end() > best.end() {
				best = r
			}
		}
		runs = append(runs, best)
		at = best.end()
	}
	return runs
}

// unroll sets the first turns of each recursion apart, to show how its values change from turn to turn.
func unroll(runs []run) (unrolled []run) {
	const turns = 2
	for _, r := range runs {
		for turn := 0; turn < turns && r.repeats > 1; turn++ {
			unrolled = append(unrolled, run{r.start, r.length, 1})
			r.start, r.repeats = r.start+r.length, r.repeats-1
		}
		unrolled = append(unrolled, r)
	}
	return unrolled
}
