package watch

import (
	"iter"
	"slices"
	"strings"

	"github.com/fpstack/fpstack/internal/stack"
)

// culprit gives " in f < g": the innermost functions of the program's own that hold most of a thread's samples.
func culprit(p *stack.Profile, tid int) string {
	const most, shown = 0.8, 3
	var total int64
	var heaviest *stack.Sample
	within := map[string]int64{}
	for i := range p.Samples {
		s, seen := &p.Samples[i], map[string]bool{}
		if s.Task.TID != tid {
			continue
		}
		total += s.Values[0]
		if heaviest == nil || s.Values[0] > heaviest.Values[0] {
			heaviest = s
		}
		for f := range framesOf(s) {
			if !seen[f.Label()] {
				seen[f.Label()] = true
				within[f.Label()] += s.Values[0]
			}
		}
	}
	if heaviest == nil {
		return ""
	}
	var names []string
	for _, library := range []bool{false, true} {
		for f := range framesOf(heaviest) {
			if f.IsLibrary() != library || f.Function == "" || float64(within[f.Label()]) < most*float64(total) || slices.Contains(names, f.Label()) {
				continue
			}
			if len(names) < shown && (!library || len(names) == 0) {
				names = append(names, f.Label())
			}
		}
	}
	if len(names) == 0 {
		return ""
	}
	return " in " + strings.Join(names, " < ")
}

func framesOf(s *stack.Sample) iter.Seq[*stack.Frame] {
	return func(yield func(*stack.Frame) bool) {
		for _, l := range s.Stack {
			for i := range l.Frames {
				if !yield(&l.Frames[i]) {
					return
				}
			}
		}
	}
}
