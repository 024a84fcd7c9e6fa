package target

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/fpstack/fpstack/internal/lang"
	"github.com/fpstack/fpstack/unwind"
)

func TestFoldedStacksUnfoldToWhatWasWalked(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for round := range 100 {
		var walked []uint64
		var mostKept int
		for range 4 {
			cycle := make([]uint64, 1+random.IntN(longestCycle)>>random.IntN(8))
			for i := range cycle {
				cycle[i] = random.Uint64N(3)
			}
			length := random.IntN(10*foldEvery) >> random.IntN(4)
			for i := range length {
				walked = append(walked, cycle[i%len(cycle)])
			}
			mostKept += min(length, foldEvery+foldEvery/4)
		}
		var f folder
		var kept []lang.Frame
		for _, pc := range walked {
			kept = f.fold(append(kept, lang.Frame{Frame: unwind.Frame{PC: pc}}))
		}
		var unfolded []uint64
		for _, frame := range kept {
			unfolded = append(unfolded, frame.PC)
			unfolded = append(unfolded, slices.Repeat(unfolded[len(unfolded)-int(frame.Cycle):], int(frame.Repeats))...)
		}
		if !slices.Equal(unfolded, walked) || len(kept)+f.repeated != len(walked) || len(kept) > mostKept {
			t.Fatalf("round %d: of %d frames, %d are kept and %d repeated; they unfold to %d", round, len(walked), len(kept), f.repeated, len(unfolded))
		}
	}
}
