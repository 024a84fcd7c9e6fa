package report

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/fpstack/fpstack/internal/printable"
	"github.com/fpstack/fpstack/internal/printable/typeset"
	"github.com/fpstack/fpstack/internal/report/calls"
	"github.com/fpstack/fpstack/internal/stack"
)

// The rows that the default report may take, so that it fits a screen.
const (
	hottestRows = 10
	treeRows    = 30
	waitRows    = 16
)

// A textReport prints one profile.
type textReport struct {
	*bufio.Writer
	Options
	table *calls.Table
}

func newTextReport(out *bufio.Writer, p *stack.Profile, o Options) *textReport {
	split := o.split()
	split.States, split.Commands = true, true
	return &textReport{out, o, calls.Flatten(p, split)}
}

func writeText(w io.Writer, p *stack.Profile, o Options) error {
	r := newTextReport(bufio.NewWriter(w), p, o)
	if p.Title != "" {
		fmt.Fprintf(r, "%s: ", r.paint(typeset.Bold, typeset.Clip(printable.Text(p.Title), 100)))
	}
	fmt.Fprintln(r, r.table.Summary(p))
	waited, rows := p.Waits != nil && len(p.Waits.Samples) > 0, treeRows
	if waited {
		rows -= waitRows
	}
	if r.table.Total.Size() > 0 {
		r.hottest(p.Mode == "trace" && !r.table.Compared)
		r.tree(r.directed("Call tree"), rows)
	}
	if waited {
		newTextReport(r.Writer, p.Waits, o).tree(r.directed("Where it waited"), waitRows)
	}
	notes := append(incompleteNote(p, r.table), p.Notes...)
	if len(notes) > 0 {
		fmt.Fprintln(r)
	}
	for _, note := range notes {
		fmt.Fprintln(r, printable.Text(note))
	}
	return r.Flush()
}

func (r *textReport) hottest(traced bool) {
	title := "Hottest functions"
	if r.table.Compared {
		title = "Largest changes, in percent of the base's total"
	}
	var rows []textRow
	for _, cost := range r.table.Rank() {
		change := max(cost.Self.Change(), -cost.Self.Change())
		if change == 0 || r.MinPercent == nil && len(rows) == hottestRows ||
			r.MinPercent != nil && r.percent(change) < *r.MinPercent {
			break
		}
		rows = append(rows, textRow{function: &r.table.Functions[cost.Function],
			children: cost.Children, self: cost.Self, remark: cost.State})
	}
	switch {
	case len(rows) == 1 && traced && rows[0].self == r.table.Total: // every hit is at the one probe
	case len(rows) > 0:
		r.section(title, rows)
	case r.table.Compared:
		fmt.Fprintln(r, "\nNo function changed.")
	}
}

// percent measures against the total, or in a comparison against the base's.
func (r *textReport) percent(value int64) float64 {
	return calls.Percent(value, cmp.Or(r.table.Total.Base, r.table.Total.Value))
}

// incompleteNote says why the stacks under calls.Incomplete are short.
func incompleteNote(p *stack.Profile, t *calls.Table) []string {
	weights := map[string]int64{}
	for i := range p.Samples {
		if end := p.Samples[i].End; end != "" && end != stack.Root && t.Stacks[i].Value > 0 {
			weights[end] += t.Stacks[i].Value
		}
	}
	if len(weights) == 0 {
		return nil
	}
	reasons := slices.SortedFunc(maps.Keys(weights), func(a, b string) int {
		return cmp.Or(cmp.Compare(weights[b], weights[a]), cmp.Compare(a, b))
	})
	reasons = reasons[:min(len(reasons), 3)]
	for i, reason := range reasons {
		reasons[i] = fmt.Sprintf("%s (%.2f%%)", reason, calls.Percent(weights[reason], t.Total.Value))
	}
	return []string{calls.Incomplete + " stands for outer frames that are missing: " + strings.Join(reasons, ", ")}
}
