package target

import (
	"github.com/fpstack/fpstack/internal/lang"
	"github.com/fpstack/fpstack/unwind"
)

const (
	// A walk looks for a recursion each time that it has kept this many more frames, so that a usual stack pays nothing.
	foldEvery = 4096
	// longestCycle is in physical frames.
	longestCycle = 128
	// maxRepeated bounds the frames of a dump that are walked and not kept.
	maxRepeated = 1 << 26
)

// A folder builds a stack in which a deep recursion's cycle is kept once: see [lang.Frame.Repeats].
type folder struct {
	cycle    int // the length of the one that the walk is in, or zero
	settled  int // the frames up to the end of the last cycle
	repeated int // how many have been left out
}

// fold is for frames to which one has just been added.
func (f *folder) fold(frames []lang.Frame) []lang.Frame {
	last := len(frames) - 1
	switch {
	case f.cycle == 0:
		if (len(frames)-f.settled)%foldEvery == 0 {
			return f.begin(frames)
		}
	case !sameCall(&frames[last], &frames[last-f.cycle]):
		f.cycle = 0
	case len(frames) == f.settled+f.cycle:
		frames[f.settled-1].Repeats++
		f.repeated += f.cycle
		return frames[:f.settled]
	}
	return frames
}

// begin folds the recursion that the frames end in, if they do.
func (f *folder) begin(frames []lang.Frame) []lang.Frame {
	for cycle := 1; cycle <= longestCycle; cycle++ {
		start := len(frames) - cycle
		for start > f.settled && sameCall(&frames[start-1], &frames[start-1+cycle]) {
			start--
		}
		length := len(frames) - start
		if length < foldEvery/4 {
			continue
		}
		repeats := length/cycle - 1
		f.cycle, f.settled = cycle, start+cycle
		f.repeated += repeats * cycle
		frames[f.settled-1].Cycle, frames[f.settled-1].Repeats = uint8(cycle), uint32(repeats)
		return append(frames[:f.settled], frames[f.settled+repeats*cycle:]...) // the turn under way
	}
	return frames
}

// sameCall is never true of a frame that a signal interrupted, since each has a context of its own.
func sameCall(a, b *lang.Frame) bool {
	return a.PC == b.PC && a.Via == b.Via && a.Exact == b.Exact && a.Via != unwind.ViaSignal
}
