package calls

import (
	"slices"

	"github.com/fpstack/fpstack/internal/stack"
)

// ByThread splits the table into one for each thread.
func (t *Table) ByThread() map[stack.Task]*Table {
	tables := map[stack.Task]*Table{}
	for _, s := range t.Stacks {
		var task stack.Task
		if s.Task != nil {
			task = *s.Task
		}
		part := tables[task]
		if part == nil {
			part = &Table{Functions: t.Functions, Sites: t.Sites, Metric: t.Metric, Compared: t.Compared}
			tables[task] = part
		}
		part.Stacks = append(part.Stacks, s)
		part.Total.Add(s.Weight)
	}
	return tables
}

// Through returns the stacks that hold a function, each cut off at the outermost call of it. The total stays.
func (t *Table) Through(wanted func(*Function) bool) *Table {
	hit := make([]bool, len(t.Sites))
	for site := range hit {
		hit[site] = wanted(t.Function(int32(site)))
	}
	out := *t
	out.Stacks = nil
	for _, s := range t.Stacks {
		if i := slices.IndexFunc(s.Sites, func(site int32) bool { return hit[site] }); i >= 0 {
			s.Sites, s.cut = s.Sites[:i+1], !hit[s.Sites[t.leaf(s)]]
			out.Stacks = append(out.Stacks, s)
		}
	}
	return &out
}

// leaf returns the index in s.Sites of the innermost function.
func (t *Table) leaf(s Stack) int {
	last := len(s.Sites) - 1
	if t.Function(s.Sites[last]).Kind == State {
		return last - 1
	}
	return last
}

// Running adds up the stacks that were not waiting. The table must have Options.States.
func (t *Table) Running() (weight int64) {
	for _, s := range t.Stacks {
		if t.leaf(s) == len(s.Sites)-1 {
			weight += s.Value
		}
	}
	return weight
}

// Hottest names the innermost function that has the most weight, with what it waited in.
func (t *Table) Hottest() string {
	weights := map[string]int64{}
	var hottest string
	for _, s := range t.Stacks {
		var name string
		for _, site := range s.Sites[t.leaf(s):] {
			name += " " + t.Function(site).Name
		}
		if weights[name[1:]] += s.Value; weights[name[1:]] > weights[hottest] {
			hottest = name[1:]
		}
	}
	return hottest
}
