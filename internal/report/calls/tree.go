package calls

import (
	"cmp"
	"slices"
)

// longestCycle is the most functions in a round of recursion that folding recognises.
const longestCycle = 16

// A Tree merges stacks that begin alike. A node's children are found when they
// are first asked for, so branches too small to show cost nothing.
type Tree struct {
	Root  *Node
	table *Table
}

// LibraryCalls is the Function of a node that stands for a run of calls in runtimes and libraries.
const LibraryCalls = -2

// A Node is a function under one chain of callers, or of callees in an inverted tree.
type Node struct {
	Function  int32
	Weight           // of the node and all under it
	Self      Weight // of the stacks whose innermost frame this is
	Recursive bool   // repeats of it were folded
	// Fewest and Most are how many calls a node stands for whose Function is LibraryCalls.
	Fewest, Most int32

	paths    []route // those that go on below, until the children are found
	children []*Node
}

// A route is the part of a stack that lies below a node.
type route struct {
	steps  []step
	weight *Weight
}

type step struct {
	function       int32
	calls          int32 // that LibraryCalls stands for
	leaf, repeated bool
}

// A Shape is a way to build a tree.
type Shape struct {
	Invert        bool // innermost frames first, though still under their process and thread
	FoldRecursion bool
	// FoldLibraries keeps of the code that is not the program's own only what it called, and what was running.
	FoldLibraries bool
}

// Tree merges the table's stacks.
func (t *Table) Tree(shape Shape) *Tree {
	root := &Node{Function: -1, Weight: t.Total}
	var steps []step
	for i := range t.Stacks {
		s := &t.Stacks[i]
		if s.Size() == 0 {
			continue
		}
		steps = steps[:0]
		owners := 0
		for at := 0; at < len(s.Sites); {
			next := step{function: t.Sites[s.Sites[at]].Function, calls: 1}
			if t.Functions[next.function].Kind == Owner {
				owners++
			}
			if shape.FoldLibraries {
				if run := t.libraryRun(s, at); run > 1 {
					next = step{function: LibraryCalls, calls: int32(run)}
				}
			}
			steps = append(steps, next)
			at += int(next.calls)
			if shape.FoldRecursion {
				steps = foldRepeat(steps)
			}
		}
		last := len(steps) - 1
		if t.Functions[steps[last].function].Kind == State {
			last--
		}
		steps[last].leaf = !s.cut
		if shape.Invert {
			slices.Reverse(steps[owners:])
		}
		root.paths = append(root.paths, route{slices.Clone(steps), &s.Weight})
	}
	return &Tree{root, t}
}

// libraryRun counts the frames from a depth on that FoldLibraries leaves out.
func (t *Table) libraryRun(s *Stack, from int) int {
	if from > 0 && t.Function(s.Sites[from-1]).Own() {
		return 0
	}
	end, leaf := from, t.leaf(*s)
	for end < leaf && t.Function(s.Sites[end]).Library {
		end++
	}
	return end - from
}

// foldRepeat drops the last steps if they repeat the ones just before them.
// Every function stays on the stack, and every call that remains took place.
func foldRepeat(steps []step) []step {
	end := len(steps)
	for n := 1; n <= longestCycle && 2*n <= end; n++ {
		if steps[end-1].function != steps[end-1-n].function {
			continue
		}
		first := steps[end-2*n : end-n]
		if slices.EqualFunc(first, steps[end-n:], func(a, b step) bool { return a.function == b.function }) {
			for i := range first {
				first[i].repeated = true
			}
			return steps[:end-n]
		}
	}
	return steps
}

// Children returns the nodes right under n, heaviest first.
func (t *Tree) Children(n *Node) []*Node {
	if n.paths == nil {
		return n.children
	}
	slices.SortFunc(n.paths, func(a, b route) int { return cmp.Compare(a.steps[0].function, b.steps[0].function) })
	var child *Node
	// The children share the parent's array: each route moves down within it or ends.
	kept, first := 0, 0
	for _, r := range n.paths {
		next := r.steps[0]
		if child == nil || child.Function != next.function {
			child, first = &Node{Function: next.function, Fewest: next.calls}, kept
			n.children = append(n.children, child)
		}
		child.Add(*r.weight)
		child.Fewest, child.Most = min(child.Fewest, next.calls), max(child.Most, next.calls)
		child.Recursive = child.Recursive || next.repeated
		if next.leaf {
			child.Self.Add(*r.weight)
		}
		if len(r.steps) > 1 {
			n.paths[kept] = route{r.steps[1:], r.weight}
			kept++
			child.paths = n.paths[first:kept]
		}
	}
	n.paths = nil
	slices.SortStableFunc(n.children, func(a, b *Node) int {
		return cmp.Or(cmp.Compare(b.Size(), a.Size()), cmp.Compare(t.Function(a).Name, t.Function(b).Name))
	})
	return n.children
}

// Function returns the function of a node below the root. That of LibraryCalls has no name.
func (t *Tree) Function(n *Node) *Function {
	if n.Function == LibraryCalls {
		return &Function{Kind: Missing}
	}
	return &t.table.Functions[n.Function]
}
