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
	percent float64 // branches smaller than this
	chains  bool    // the middle of a long run of calls that only pass their weight on
}

// prunings are tried in turn until the tree fits.
var prunings = [...]pruning{{0.5, false}, {1, false}, {2, false}, {1, true}, {2, true}, {3, true}, {5, true}, {10, true}, {20, true}}

// Callers lays out the inverted tree of t, pruned to fit so many lines if it can be.
func Callers(t *calls.Table, title string, lines int, o Options) []string {
	const headingLines = 2
	var text strings.Builder
	o.Invert = true
	r := &textReport{bufio.NewWriter(&text), o, t}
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
	tree := r.table.Tree(calls.Shape{Invert: r.Invert, FoldRecursion: true})
	var layout treeLayout
	try := func(p pruning) {
		layout = treeLayout{report: r, tree: tree, pruning: p}
		layout.branches(layout.shown(tree.Root), nil)
	}
	if r.MinPercent != nil {
		try(pruning{percent: *r.MinPercent})
	} else {
		for _, p := range prunings {
			// Keep some of a profile so flat that none of it is large.
			if last := layout; len(last.rows) > budget || last.report == nil {
				if try(p); len(layout.rows) == 0 && last.report != nil {
					layout = last
					break
				}
			}
		}
	}
	if layout.pruned {
		title += fmt.Sprintf(", without branches under %g%%", layout.percent)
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
			l.report.table.Functions[nodes[i].Function].Name != "main" &&
			math.Abs(l.report.percent(nodes[i].Size()-nodes[i+1].Size())) < l.percent
	}
	for i, indent := 0, first; i < len(nodes); i, indent = i+1, rest {
		run := 0
		for passesOn(i + run) {
			run++
		}
		if run > 1 {
			l.rows = append(l.rows, textRow{indent: indent, remark: "⋮ " + typeset.Count(run) + " calls"})
			i += run - 1
			continue
		}
		n := nodes[i]
		row := textRow{function: &l.report.table.Functions[n.Function], children: n.Weight, self: n.Self, indent: indent}
		if n.Recursive {
			row.remark = "(recursive)"
		} else if row.function.Inlined {
			row.remark = "(inlined)"
		}
		// What a function always waited in needs no row of its own.
		if i+1 < len(nodes) && nodes[i+1].Weight == n.Weight {
			if next := &l.report.table.Functions[nodes[i+1].Function]; next.Kind == calls.State && row.function.Kind == calls.Code {
				row.remark = next.Name
				i++
			}
		}
		l.rows = append(l.rows, row)
	}
}
