package unwind

import "slices"

// maxStacks bounds the times that one walk may move to a lower stack, as it can
// from an alternate signal stack, and between Go and C.
const maxStacks = 256

// visited holds the stack pointers that a walk has had, so that a loop ends it
// before a frame repeats.
type visited struct {
	sps   []uint64 // in rising runs
	runs  []int    // where each run but the last ends
	level int      // frames in a row at the last one
}

func (v *visited) reset(sp uint64) {
	v.sps, v.runs, v.level = append(v.sps[:0], sp), v.runs[:0], 0
}

// add records the next frame, unless the walk has been there. A frame may be
// level with a callee that took no stack, as a leaf on arm64 need not.
func (v *visited) add(sp uint64, mayBeLevel bool) bool {
	const maxLevel = 2
	runs := v.runs // a refusal must change nothing, since another method may be tried
	switch last := v.sps[len(v.sps)-1]; {
	case sp > last && len(runs) == 0: // nearly every frame
		if len(v.sps) == cap(v.sps) { // append would copy a deep stack's list some thirty times
			v.sps = slices.Grow(v.sps, len(v.sps))
		}
		v.sps = append(v.sps, sp)
		v.level = 0
		return true
	case sp == last && (!mayBeLevel || v.level == maxLevel), sp < last && len(runs) == maxStacks:
		return false
	case sp == last:
		v.level++
		return true
	case sp < last:
		runs = append(runs, len(v.sps))
	}
	start := 0
	for _, end := range runs {
		if run := v.sps[start:end]; run[0] <= sp && sp <= run[len(run)-1] {
			if _, found := slices.BinarySearch(run, sp); found {
				return false
			}
		}
		start = end
	}
	v.sps, v.runs, v.level = append(v.sps, sp), runs, 0
	return true
}
