package python

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/fpstack/fpstack/internal/lang"
	"github.com/fpstack/fpstack/internal/lang/interp"
	"github.com/fpstack/fpstack/unwind"
)

// spliced is the Python calls of the last thread, as they were put among its native frames.
type spliced struct {
	calls  []interp.Call // the Record of each is its index, plus 1
	runs   []interp.Run
	values []values
}

func (s *spliced) valuesOf(f *lang.Frame) (values, bool) {
	i := f.Record - 1
	if i >= uint64(min(len(s.values), len(s.calls))) || s.calls[i].Site != f.Site {
		return values{}, false
	}
	return s.values[i], true
}

// lastSeen is what a thread's latest capture showed.
type lastSeen struct {
	takingGIL bool
	// frame and instruction are those of its innermost Python call.
	frame, instruction uint64
	// generators has, for each frame of a generator or a coroutine, how many shown Python calls lie outside it.
	generators []generatorFrame
	unknown    string // why some of its calls are unknown
}

type generatorFrame struct {
	addr    uint64
	outside int
}

// splice puts the captured Python calls among the native frames. Each eval loop whose calls are not known gets one unknown call.
func (r *runtime) splice(t *lang.Thread) {
	c := &r.capture
	if c.tid != t.TID { // as in a core
		r.prepare(t.TID)
		r.captureThread(t.TID, t.Stack, false)
	}
	s := &r.spliced
	s.calls, s.runs, s.values = s.calls[:0], s.runs[:0], c.values
	if c.valid {
		c.codes.decodeAll(c.frames)
		s.runs = append(s.runs, c.runs...)
	}
	r.natives.Learn(t.Frames)
	switching := r.cutAtGreenlet(t)
	inJIT := r.hideGenerated(t)
	seen := lastSeen{takingGIL: r.takingGIL(t.Frames), generators: r.seen[t.TID].generators[:0]}
	if len(s.runs) > 0 {
		r.nameCalls(&seen, inJIT)
	}
	if switching {
		for i := range s.runs {
			s.runs[i].Host = len(t.Frames)
		}
	} else {
		seen.unknown = r.place(t)
	}
	r.seen.Put(t.TID, seen)
	if len(s.calls) > 0 && len(s.runs) > 0 {
		r.natives.Insert(t, s.runs, s.calls, r.process.Plumbing)
	}
}

func (r *runtime) nameCalls(seen *lastSeen, inJIT bool) {
	c, s := &r.capture, &r.spliced
	shown := 0
	for i, f := range c.frames {
		if i == 0 {
			seen.frame, seen.instruction = f.addr, f.instruction
			if inJIT {
				f.offset = noLine // compiled code does not keep the frame's instruction up to date
			}
		}
		site := c.codes.siteOf(&f)
		s.calls = append(s.calls, interp.Call{Site: site, Record: uint64(i + 1)})
		if site != nil {
			shown++
		}
		if f.generator {
			seen.generators = append(seen.generators, generatorFrame{f.addr, -shown})
		}
	}
	for i := range seen.generators {
		seen.generators[i].outside += shown
	}
}

// place finds the native frame of each run, and adds runs for what is missing. It returns why any call is unknown.
func (r *runtime) place(t *lang.Thread) (why string) {
	c, s := &r.capture, &r.spliced
	loops := r.natives.Learn(t.Frames)
	if len(s.runs) < loops {
		// The thread may have entered an interpreter since the list was read.
		before := r.threads.of(t.TID)
		r.threads.refresh(urgentShare)
		t.Doubtful = t.Doubtful || !slices.Equal(before, r.threads.of(t.TID))
	}
	// The innermost loop has no calls while it is being entered or left.
	mayBeIdle := true
	switch {
	case loops > 0 && c.states == 0:
		why, mayBeIdle = "the interpreter has no state for it", false
	case !c.valid || !r.placeRuns(t, loops):
		why, mayBeIdle, s.runs, t.Doubtful = "its frames make no sense", false, s.runs[:0], true
	case c.truncated:
		why, t.Doubtful = fmt.Sprintf("only its innermost %d frames are read", len(c.frames)), t.Doubtful || c.cramped
		s.addUnknown(s.runs[len(s.runs)-1].Host)
	case slices.ContainsFunc(s.calls, func(call interp.Call) bool { return call.Site == unknownCall }):
		why, t.Doubtful = "some of its code objects cannot be read", true
	}
	if r.addMissingRuns(t, mayBeIdle) {
		why = cmp.Or(why, "the interpreter has no link to some of its frames")
	}
	return why
}

func (r *runtime) placeRuns(t *lang.Thread, loops int) bool {
	c, runs := &r.capture, r.spliced.runs
	if len(runs) == 0 {
		return true
	}
	if r.version < v3_11 {
		return r.placeByCount(t, loops)
	}
	if c.truncated {
		return r.placeTruncated(t)
	}
	if c.states > 1 {
		slices.SortStableFunc(runs, func(a, b interp.Run) int { return cmp.Compare(a.Anchor, b.Anchor) })
	}
	// Calls that have no place on a whole stack are not this stack's.
	beyond := func(run interp.Run) bool { return run.First < run.End && run.Host == len(t.Frames) }
	return r.natives.PlaceByAnchor(t.Frames, runs) && (t.End.Reason != unwind.Root || !slices.ContainsFunc(runs, beyond))
}

// placeByCount serves 3.9 and 3.10.
func (r *runtime) placeByCount(t *lang.Thread, loops int) bool {
	c, s := &r.capture, &r.spliced
	whole := t.End.Reason == unwind.Root
	// A frame that is not executing may have no loop yet, or be one that Cython has made up for a profiler.
	for i := 0; whole && len(s.runs) > loops && i+1 < len(s.runs); {
		if c.frames[s.runs[i].End-1].executing {
			i++
			continue
		}
		s.runs[i+1].First = s.runs[i].First
		s.runs = slices.Delete(s.runs, i, i+1)
	}
	// In 3.9 a generator that passes an exception down forgets its caller, so loops are left over at the outer end.
	if last := &c.frames[len(c.frames)-1]; c.truncated || last.generator && !last.executing {
		loops = min(loops, len(s.runs))
	}
	r.natives.PlaceByCount(t.Frames, s.runs, loops)
	return !whole || len(s.runs) <= loops
}

// placeTruncated is for a last run whose anchor was not reached. It is in the next loop.
func (r *runtime) placeTruncated(t *lang.Thread) bool {
	runs := r.spliced.runs
	last, from := &runs[len(runs)-1], 0
	if !r.natives.PlaceByAnchor(t.Frames, runs) {
		return false
	}
	if last.Anchor != 0 {
		return true
	}
	if len(runs) > 1 {
		from = min(runs[len(runs)-2].Host+1, len(t.Frames))
	}
	for last.Host = from; last.Host < len(t.Frames) && !r.isLoop(&t.Frames[last.Host]); {
		last.Host++
	}
	return true
}

func (r *runtime) isLoop(f *lang.Frame) bool { return r.natives.PartOf(f).Role == interp.Loop }

// addMissingRuns gives an unknown call to each eval loop that has no run, and reports whether there was any.
func (r *runtime) addMissingRuns(t *lang.Thread, innermostMayBeIdle bool) bool {
	s := &r.spliced
	placed, next, excused := len(s.runs), 0, innermostMayBeIdle
	for i := range t.Frames {
		for next < placed && s.runs[next].Host < i {
			next++
		}
		if !r.isLoop(&t.Frames[i]) {
			continue
		}
		if !excused && (next == placed || s.runs[next].Host != i) {
			s.addUnknown(i)
		}
		excused = false
	}
	slices.SortStableFunc(s.runs, func(a, b interp.Run) int { return cmp.Compare(a.Host, b.Host) })
	return len(s.runs) > placed
}

func (s *spliced) addUnknown(host int) {
	s.runs = append(s.runs, interp.Run{First: len(s.calls), End: len(s.calls) + 1, Host: host})
	s.calls = append(s.calls, interp.Call{Site: unknownCall})
}

// explainUnknown says why the threads that still had unknown calls at their last capture did.
func (r *runtime) explainUnknown() {
	var reasons []string
	for _, seen := range r.seen {
		if seen.unknown != "" {
			reasons = append(reasons, seen.unknown)
		}
	}
	slices.Sort(reasons)
	for _, why := range slices.Compact(reasons) {
		r.process.Warn("a thread has Python calls that are shown as [unknown]: " + why)
	}
}
