package python

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/fpstack/fpstack/internal/lang"
	"github.com/fpstack/fpstack/unwind"
)

// Weave implements [lang.Runtime]. If the Python frames do not make sense, it leaves the native ones as they are.
func (r *runtime) Weave(t *lang.Thread, frames []lang.Frame) []lang.Frame {
	r.natives.learn(frames)
	loops := 0
	for i := range frames {
		if r.natives.partOf(&frames[i]).role == evalLoop {
			loops++
		}
	}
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
		return frames
	}
	if len(r.chain.calls) == 0 {
		return frames
	}
	if r.chain.truncated {
		r.process.Warn(fmt.Sprintf("a Python stack is cut off after %d frames", maxFrames))
	}
	if r.version < v3_11 {
		r.placeByCount(frames, loops)
	} else if !r.placeByAnchor(frames) {
		t.Doubtful = true
		return frames
	}
	return r.merge(frames)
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
		slices.SortStableFunc(r.chain.runs, func(a, b run) int { return cmp.Compare(a.anchor, b.anchor) })
	}
	return true
}

// nameCalls fills r.sites, one for each call of the chain.
func (r *runtime) nameCalls() bool {
	r.sites = r.sites[:0]
	now := time.Now()
	for _, c := range r.chain.calls {
		site, ok := r.namer.site(c, now)
		if !ok {
			return false
		}
		r.sites = append(r.sites, site)
	}
	return true
}

// placeByCount fills r.places with the index of each run's native frame, by pairing runs
// with eval loops. Runs beyond the end of a native stack that stops short get len(frames).
func (r *runtime) placeByCount(frames []lang.Frame, loops int) {
	r.places = r.places[:0]
	// The innermost loop has no frame while it is being entered or left.
	skip := loops == len(r.chain.runs)+1
	for i := range frames {
		if r.natives.partOf(&frames[i]).role == evalLoop {
			if !skip {
				r.places = append(r.places, i)
			}
			skip = false
		}
	}
	for len(r.places) < len(r.chain.runs) {
		r.places = append(r.places, len(frames))
	}
}

// placeByAnchor is placeByCount for runs that have an address on the C stack.
// It reports whether each lies in a frame of the interpreter, as it must.
func (r *runtime) placeByAnchor(frames []lang.Frame) bool {
	r.places = r.places[:0]
	from := 0
	for _, run := range r.chain.runs {
		i := from
		for i+1 < len(frames) && (run.anchor < frames[i].SP || run.anchor >= frames[i+1].SP || !r.natives.contains(&frames[i])) {
			i++
		}
		switch {
		case i+1 < len(frames):
			from = i
		case run.first == run.end:
			i = from
		case run.anchor == 0 || len(frames) == 0 || run.anchor >= frames[len(frames)-1].SP:
			i, from = len(frames), len(frames)
		default:
			return false
		}
		r.places = append(r.places, i)
	}
	return true
}

// merge puts each run just inside its native frame, and drops the plumbing.
func (r *runtime) merge(frames []lang.Frame) []lang.Frame {
	r.native = append(r.native[:0], frames...)
	out, runs, places := frames[:0], r.chain.runs, r.places
	outermost := places[len(runs)-1]
	for i := 0; i <= len(r.native); i++ {
		host := unwind.Frame{}
		if i < len(r.native) {
			host = r.native[i].Frame
		}
		for ; len(runs) > 0 && places[0] == i; runs, places = runs[1:], places[1:] {
			for _, site := range r.sites[runs[0].first:runs[0].end] {
				if site != nil {
					out = append(out, lang.Frame{Frame: host, Site: site})
				}
			}
		}
		if i == len(r.native) {
			break
		}
		// A loop beyond the last run shows that Python frames are missing there.
		frame, part := r.native[i], r.natives.partOf(&r.native[i])
		if !r.process.Plumbing && part.site != nil {
			frame.Site = part.site
		}
		if r.process.Plumbing || part.role == work || part.role == evalLoop && i > outermost {
			out = append(out, frame)
		}
	}
	return out
}
