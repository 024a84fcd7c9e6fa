package report

import (
	"bufio"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/fpstack/fpstack/internal/printable/typeset"
	"github.com/fpstack/fpstack/internal/report/calls"
)

// deepestIndent keeps the names of a much-branched tree on the screen.
const deepestIndent = 10

// A pruning is how much of a tree to leave out.
type pruning struct {
	percent   float64 // branches smaller than this
	chains    bool    // the middle of a long run of calls that only pass their weight on
	libraries bool    // the calls that libraries and runtimes make among themselves
}

// prunings lists what to try in turn until the tree fits. The program's own functions are the last to go.
func prunings(t *calls.Table) (all []pruning) {
	add := func(p pruning, percents ...float64) {
		for _, p.percent = range percents {
			all = append(all, p)
		}
	}
	has := func(is func(*calls.Function) bool) bool {
		return slices.ContainsFunc(t.Functions, func(f calls.Function) bool { return is(&f) })
	}
	if has((*calls.Function).Own) && has(func(f *calls.Function) bool { return f.Library }) {
		add(pruning{}, 0.5, 1)
		add(pruning{libraries: true}, 0.5, 1, 2, 3, 5)
		add(pruning{libraries: true, chains: true}, 2, 3, 5, 10, 20)
	} else {
		add(pruning{}, 0.5, 1, 2)
		add(pruning{chains: true}, 1, 2, 3, 5, 10, 20)
	}
	return all
}

// Callers lays out the inverted tree of t, pruned to fit so many lines if it can be.
func Callers(t *calls.Table, title string, lines int, o Options) []string {
	const headingLines = 2
	var text strings.Builder
	o.Invert = true
	r := &textReport{Writer: bufio.NewWriter(&text), Options: o, table: t, whole: t.Total.Value}
	r.tree(title, lines-headingLines)
	_ = r.Flush() // a Builder takes all
	return strings.Split(strings.Trim(text.String(), "\n"), "\n")
}

func (r *textReport) directed(title string) string {
	if r.Invert {
		return title + ", callees first"
	}
	return title + ", callers first"
}

func (r *textReport) tree(title string, budget int) {
	trees := map[bool]*calls.Tree{}
	layOut := func(p pruning) *treeLayout {
		if trees[p.libraries] == nil {
			trees[p.libraries] = r.table.Tree(calls.Shape{Invert: r.Invert, FoldRecursion: true, FoldLibraries: p.libraries})
		}
		l := &treeLayout{report: r, tree: trees[p.libraries], pruning: p}
		l.branches(l.shown(l.tree.Root), nil)
		return l
	}
	var layout *treeLayout
	if r.MinPercent != nil {
		layout = layOut(pruning{percent: *r.MinPercent})
	} else {
		for _, p := range prunings(r.table) {
			p.percent *= min(1, r.percent(r.table.Total.Size())/100) // of what a filter has left
			next := layOut(p)
			if layout != nil && len(next.rows) == 0 { // keep some of a profile so flat that none of it is large
				break
			}
			layout = next
			if len(layout.rows) <= budget {
				break
			}
		}
	}
	if layout.pruned {
		title += fmt.Sprintf(", without branches under %.3g%%", layout.percent)
	}
	r.section(title, layout.rows)
}

type treeLayout struct {
	report *textReport
	tree   *calls.Tree
	pruning
	rows   []textRow
	pruned bool
}

// shown returns the children of n that are large enough.
func (l *treeLayout) shown(n *calls.Node) []*calls.Node {
	children := l.tree.Children(n)
	small := slices.IndexFunc(children, func(c *calls.Node) bool { return l.report.percent(c.Size()) < l.percent })
	if small < 0 {
		return children
	}
	l.pruned = true
	return children[:small]
}

// branches lays out sibling nodes. Only a fork indents: an only child goes
// right under its parent. So the recursion here is as deep as the forks, not as the stacks.
func (l *treeLayout) branches(nodes []*calls.Node, indent []string) {
	for i, n := range nodes {
		first, rest := indent, indent
		if len(nodes) > 1 {
			mark, rail := "├─ ", "│  "
			if i == len(nodes)-1 {
				mark, rail = "└─ ", "   "
			}
			kept := slices.Clip(indent[max(0, len(indent)-deepestIndent):])
			first, rest = append(kept, mark), append(kept, rail)
		}
		chain, below := []*calls.Node{n}, l.shown(n)
		for ; len(below) == 1; below = l.shown(below[0]) {
			chain = append(chain, below[0])
		}
		l.chain(chain, drawIndent(first), drawIndent(rest))
		l.branches(below, rest)
	}
}

func drawIndent(indent []string) string {
	if len(indent) > deepestIndent {
		return "«  " + strings.Join(indent[2:], "")
	}
	return strings.Join(indent, "")
}

// chain lays out a run of only children.
func (l *treeLayout) chain(nodes []*calls.Node, first, rest string) {
	const keptAtEnd = 2
	passesOn := func(i int) bool {
		return l.chains && i > 0 && i < len(nodes)-keptAtEnd && !nodes[i].Recursive &&
			l.tree.Function(nodes[i]).Bare != "main" &&
			math.Abs(l.report.percent(nodes[i].Size()-nodes[i+1].Size())) < l.percent
	}
	for i, indent := 0, first; i < len(nodes); i, indent = i+1, rest {
		var run int
		var fewest, most int32
		for ; passesOn(i + run); run++ {
			fewest, most = fewest+nodes[i+run].Fewest, most+nodes[i+run].Most
		}
		if run > 1 {
			l.rows = append(l.rows, textRow{indent: indent, remark: "⋮ " + callCount(fewest, most)})
			i += run - 1
			continue
		}
		n := nodes[i]
		row := textRow{function: l.tree.Function(n), children: n.Weight, self: n.Self, indent: indent}
		if n.Function == calls.LibraryCalls {
			row.remark = "⋮ " + callCount(n.Fewest, n.Most) + " in libraries"
		} else if n.Recursive {
			row.remark = "(recursive)"
		} else if row.function.Inlined {
			row.remark = "(inlined)"
		}
		// What a function always waited in needs no row of its own.
		if i+1 < len(nodes) && nodes[i+1].Weight == n.Weight {
			if next := l.tree.Function(nodes[i+1]); next.Kind == calls.State && row.function.Kind == calls.Code {
				row.remark = next.Name
				i++
			}
		}
		l.rows = append(l.rows, row)
	}
}

func callCount(fewest, most int32) string {
	if fewest == most {
		return typeset.Count(int(most)) + " calls"
	}
	return typeset.Count(int(fewest)) + " to " + typeset.Count(int(most)) + " calls"
}
