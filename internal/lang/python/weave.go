package python

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/fpstack/fpstack/internal/lang"
	"github.com/fpstack/fpstack/internal/lang/interp"
)

// Frames implements [lang.Runtime]. If the Python frames do not make sense, it leaves the native ones as they are.
func (r *runtime) Frames(t *lang.Thread) {
	loops := r.natives.Learn(t.Frames)
	r.takers.Put(t.TID, r.takingGIL(t.Frames))
	states := r.threads.of(t.TID)
	ok := r.readChain(t, states)
	if r.threads.states == nil || len(r.chain.runs) < loops {
		// The thread may have entered an interpreter since the list was read.
		r.threads.refresh(urgentShare)
		if fresh := r.threads.of(t.TID); !slices.Equal(fresh, states) {
			ok = r.readChain(t, fresh)
		}
	}
	if !ok || !r.nameCalls() || len(r.chain.calls) == 0 && loops > 1 {
		t.Doubtful = true
		return
	}
	if len(r.chain.calls) == 0 {
		return
	}
	if r.chain.truncated {
		r.process.Warn(fmt.Sprintf("a Python stack is cut off after %d frames", maxFrames))
	}
	if r.version < v3_11 {
		r.natives.PlaceByCount(t.Frames, r.chain.runs, loops)
	} else if !r.natives.PlaceByAnchor(t.Frames, r.chain.runs) {
		t.Doubtful = true
		return
	}
	r.natives.Insert(t, r.chain.runs, r.named, r.process.Plumbing)
}

func (r *runtime) readChain(t *lang.Thread, states []threadState) bool {
	r.chain = chain{calls: r.chain.calls[:0], runs: r.chain.runs[:0]}
	r.captured.frozen = t.Stack
	reader := chainReader{layout: r.layout, from: &r.captured, into: &r.chain, budget: maxFrames}
	for _, state := range states {
		if t.Stack.Bytes(state.addr) == nil {
			t.Doubtful = true // we learned of it too late to copy it with the stack
		}
		if !reader.read(state) {
			return false
		}
	}
	if len(states) > 1 && !r.chain.truncated {
		slices.SortStableFunc(r.chain.runs, func(a, b interp.Run) int { return cmp.Compare(a.Anchor, b.Anchor) })
	}
	return true
}

// nameCalls fills r.named, one for each call of the chain.
func (r *runtime) nameCalls() bool {
	r.named = r.named[:0]
	now := time.Now()
	for _, c := range r.chain.calls {
		site, ok := r.namer.site(c, now)
		if !ok {
			return false
		}
		r.named = append(r.named, interp.Call{Site: site})
	}
	return true
}
