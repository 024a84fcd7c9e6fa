package calls

import (
	"cmp"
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

// Hottest names the innermost function that has the most weight, with what it waited in.
func (t *Table) Hottest() string {
	weights := map[string]int64{}
	var hottest string
	for _, s := range t.Stacks {
		var name string
		for _, site := range s.Sites[t.leaf(s):] {
			name += " " + t.Function(site).Name
		}
		weights[name[1:]] += s.Value
		if weights[name[1:]] > weights[hottest] {
			hottest = name[1:]
		}
	}
	return hottest
}

// A Caller is a function of the program's own, under which a library's function ran.
type Caller struct {
	Site  int32 // its line that has the most of Value
	Value int64
}

// OwnCallers divides the self weight of each library function among the nearest
// callers that are the program's own, heaviest first.
func (t *Table) OwnCallers() map[int32][]Caller {
	type call struct{ callee, caller int32 }
	bySite := map[call]int64{}
	for _, s := range t.Stacks {
		at := t.leaf(s)
		leaf := s.Sites[at]
		for at >= 0 && t.Function(s.Sites[at]).Library {
			at--
		}
		if at >= 0 && s.Sites[at] != leaf && t.Function(s.Sites[at]).Own() && s.Value > 0 {
			bySite[call{t.Sites[leaf].Function, s.Sites[at]}] += s.Value
		}
	}
	byFunction := map[call]Caller{}
	for c, value := range bySite {
		key := call{c.callee, t.Sites[c.caller].Function}
		sum, known := byFunction[key]
		if best := bySite[call{c.callee, sum.Site}]; !known || value > best || value == best && c.caller < sum.Site {
			sum.Site = c.caller
		}
		sum.Value += value
		byFunction[key] = sum
	}
	callers := map[int32][]Caller{}
	for c, caller := range byFunction {
		callers[c.callee] = append(callers[c.callee], caller)
	}
	for _, list := range callers {
		slices.SortFunc(list, func(a, b Caller) int { return cmp.Or(cmp.Compare(b.Value, a.Value), cmp.Compare(a.Site, b.Site)) })
	}
	return callers
}

// BySite divides the cost of each wanted function among its sites. A stack counts once for a site.
func (t *Table) BySite(wanted func(*Function) bool) map[int32]Cost {
	hit := make([]bool, len(t.Sites))
	for site := range hit {
		hit[site] = wanted(t.Function(int32(site)))
	}
	costs, countedIn := map[int32]Cost{}, make([]int, len(t.Sites))
	for i, s := range t.Stacks {
		for _, site := range s.Sites {
			if !hit[site] || countedIn[site] == i+1 {
				continue
			}
			countedIn[site] = i + 1
			cost := costs[site]
			cost.Function = t.Sites[site].Function
			cost.Children.Add(s.Weight)
			if site == s.Sites[t.leaf(s)] {
				cost.Self.Add(s.Weight)
			}
			costs[site] = cost
		}
	}
	return costs
}
