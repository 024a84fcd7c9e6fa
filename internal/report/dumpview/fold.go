package dumpview

import "github.com/fpstack/fpstack/internal/stack"

const (
	maxCycle   = 128 // the frames in the longest cycle that is looked for
	minRepeats = 3
	minSaved   = 4 // lines that folding must save, to be worth the line that says so
)

// A run is frames [start, start+length), and then the same again until it has come repeats times.
type run struct {
	start, length, repeats int
	// number is the depth of its first frame. It is more than start below a recursion that the dump keeps folded.
	number int
}

// end is the number of the frame that follows.
func (r run) end() int { return r.number + r.length*r.repeats }

// foldStack is fold for a stack of which some recursions may be folded already.
func foldStack(frames []stack.Frame, ids []int32) (runs []run) {
	from, number := 0, 0
	foldTo := func(to int) {
		more := fold(ids[from:to])
		for i := range more {
			more[i].start += from
			more[i].number += number
		}
		runs, number = append(runs, more...), number+to-from
	}
	for i := range frames {
		if frames[i].Repeats == 0 {
			continue
		}
		cycle := int(frames[i].Cycle)
		foldTo(i + 1 - cycle)
		r := run{i + 1 - cycle, cycle, 1 + int(frames[i].Repeats), number}
		runs, from, number = append(runs, r), i+1, r.end()
	}
	foldTo(len(frames))
	return runs
}

// fold covers a stack with runs: one for each recursion, and one for each other frame.
func fold(ids []int32) []run {
	var runs []run
	for at := 0; at < len(ids); {
		best := run{at, 1, 1, at}
		rest := ids[at:]
		for length := 1; length <= maxCycle && length*minRepeats <= len(rest); length++ {
			if best.repeats > 1 && length%best.length == 0 && length < best.end()-at {
				continue // the cycle already found, taken several times
			}
			same := length
			for same < len(rest) && rest[same] == rest[same-length] {
				same++
			}
			r := run{at, length, same / length, at}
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
			unrolled = append(unrolled, run{r.start, r.length, 1, r.number})
			r.start, r.number, r.repeats = r.start+r.length, r.number+r.length, r.repeats-1
		}
		unrolled = append(unrolled, r)
	}
	return unrolled
}
