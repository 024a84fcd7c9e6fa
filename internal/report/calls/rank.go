package calls

import (
	"cmp"
	"slices"
)

// A Cost is what one function adds up to.
type Cost struct {
	Function int32
	Self     Weight // of the stacks that end in it
	Children Weight // of the stacks that hold it, each counted once
	// State is what it most often waited in, if waiting is most of Self.
	State string
}

// Rank returns the cost of every function that has one, by falling Self. In a
// comparison, the order is that of the change in Self, up or down.
func (t *Table) Rank() []Cost {
	costs := make([]Cost, len(t.Functions))
	countedIn := make([]int, len(t.Functions))
	type wait struct{ function, state int32 }
	waits := map[wait]int64{}
	for i, s := range t.Stacks {
		leaf := int32(-1)
		for _, site := range s.Sites {
			id := t.Sites[site].Function
			switch t.Functions[id].Kind {
			case State:
				waits[wait{leaf, id}] += s.Value
			case Code, Missing:
				leaf = id
				if countedIn[id] != i+1 {
					countedIn[id] = i + 1
					costs[id].Function = id
					costs[id].Children.Add(s.Weight)
				}
			}
		}
		costs[leaf].Self.Add(s.Weight)
	}
	for w, value := range waits {
		if 2*value > costs[w.function].Self.Value {
			costs[w.function].State = t.Functions[w.state].Name
		}
	}
	costs = slices.DeleteFunc(costs, func(c Cost) bool { return c.Children.Size() == 0 })
	slices.SortStableFunc(costs, func(a, b Cost) int {
		return cmp.Or(
			cmp.Compare(max(b.Self.Change(), -b.Self.Change()), max(a.Self.Change(), -a.Self.Change())),
			cmp.Compare(b.Children.Size(), a.Children.Size()),
			cmp.Compare(t.Functions[a.Function].Name, t.Functions[b.Function].Name))
	})
	return costs
}
