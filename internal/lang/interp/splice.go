package interp

import "github.com/fpstack/fpstack/internal/lang"

// A Call is one frame of the language.
type Call struct {
	Site   *lang.Site // nil for one that the language's own tracebacks leave out
	Record uint64     // see [lang.Frame]
}

// A Run is the calls that one activation of the eval loop is executing.
type Run struct {
	First, End int    // indexes of calls
	Anchor     uint64 // an address within that activation's native frame; 0 if unknown
	Host       int    // the index of that frame; beyond a native stack that ends early, its length
}

// PlaceByCount finds the hosts of runs, innermost first, by pairing them with eval loops.
func (n *Natives) PlaceByCount(frames []lang.Frame, runs []Run, loops int) {
	// The innermost loop has no run while it is being entered or left.
	skip := loops == len(runs)+1
	for i := range frames {
		if n.PartOf(&frames[i]).Role != Loop {
			continue
		}
		if !skip && len(runs) > 0 {
			runs[0].Host, runs = i, runs[1:]
		}
		skip = false
	}
	for i := range runs {
		runs[i].Host = len(frames)
	}
}

// PlaceByAnchor is PlaceByCount for runs that have an address on the C stack.
// It reports whether each lies in a frame of the interpreter, as it must.
func (n *Natives) PlaceByAnchor(frames []lang.Frame, runs []Run) bool {
	from := 0
	for r := range runs {
		run, i := &runs[r], from
		for i+1 < len(frames) && (run.Anchor < frames[i].SP || run.Anchor >= frames[i+1].SP || !n.Contains(&frames[i])) {
			i++
		}
		switch {
		case i+1 < len(frames):
			from = i
		case run.First == run.End:
			i = from
		case run.Anchor == 0 || len(frames) == 0 || run.Anchor >= frames[len(frames)-1].SP:
			i, from = len(frames), len(frames)
		default:
			return false
		}
		run.Host = i
	}
	return true
}

// Insert puts each run just inside its host, and marks the plumbing. There must be a run.
// With inFull, the interpreter's own frames are left to be named from its debug information.
func (n *Natives) Insert(t *lang.Thread, runs []Run, calls []Call, inFull bool) {
	for _, run := range runs {
		var frame lang.Frame
		if run.Host < len(t.Frames) {
			frame.Frame = t.Frames[run.Host].Frame
		}
		for _, call := range calls[run.First:run.End] {
			if call.Site != nil {
				frame.Site, frame.Record = call.Site, call.Record
				t.Insert(run.Host, frame)
			}
		}
	}
	n.markPlumbing(t, runs[len(runs)-1].Host, inFull)
}

// markPlumbing takes the host of the outermost call.
func (n *Natives) markPlumbing(t *lang.Thread, outermost int, inFull bool) {
	for i := range t.Frames {
		frame := &t.Frames[i]
		part := n.PartOf(frame)
		if part.Site != nil && !inFull {
			frame.Site = part.Site
		}
		// A loop beyond the last run stays, to show that calls are missing there.
		if part.Role == Plumbing || part.Role == Loop && i <= outermost {
			frame.Plumbing = true
		}
	}
}
