package report

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"maps"
	"path"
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
	profile *stack.Profile
	table   *calls.Table
	// whole is what percentages are of: the total before any filter, or in a comparison the base's.
	whole int64
}

func newTextReport(out *bufio.Writer, p *stack.Profile, o Options) *textReport {
	split := o.split()
	split.States, split.Commands = true, true
	split.Lines = split.Lines && o.List == ""
	kept, total := o.Filter.Apply(p), totalOf(p)
	r := &textReport{out, o, kept, calls.Flatten(kept, split), cmp.Or(total.Base, total.Value)}
	r.table.Compared = total.Base != 0
	return r
}

func writeText(w io.Writer, p *stack.Profile, o Options) error {
	r := newTextReport(bufio.NewWriter(w), p, o)
	if p.Title != "" {
		fmt.Fprintf(r, "%s: ", r.paint(typeset.Bold, typeset.Clip(printable.Text(p.Title), 100)))
	}
	all := calls.Table{Metric: r.table.Metric, Total: totalOf(p), Compared: r.table.Compared}
	fmt.Fprintln(r, all.Summary(p))
	if p.Mode == "wall" {
		r.activities()
	}
	r.incidents()
	if o.List != "" {
		r.list()
	} else {
		r.functions(p.Waits)
	}
	notes := append(incompleteNote(r.profile, r.table), r.profile.Notes...)
	if len(notes) > 0 {
		fmt.Fprintln(r)
	}
	for _, note := range notes {
		fmt.Fprintln(r, printable.Text(note))
	}
	return r.Flush()
}

func (r *textReport) functions(waits *stack.Profile) {
	waited, rows := waits != nil && len(waits.Samples) > 0, treeRows
	if waited {
		rows -= waitRows
	}
	if r.table.Total.Size() > 0 {
		r.hottest(r.profile.Mode == "trace" && !r.table.Compared)
		r.tree(r.directed("Call tree"), rows)
	}
	if waited {
		if waiting := newTextReport(r.Writer, waits, r.Options); waiting.table.Total.Size() > 0 {
			waiting.tree(r.directed("Where it waited"), waitRows)
		}
	}
}

// activities says how the threads' time divides.
func (r *textReport) activities() {
	if r.table.Total.Size() == 0 {
		return
	}
	fmt.Fprintf(r, "\n%s\n", r.paint(typeset.Bold, "How the threads spent it"))
	for activity, weight := range r.table.Activities() {
		if weight.Size() == 0 && calls.Activity(activity) != calls.Running {
			continue
		}
		if r.table.Compared {
			fmt.Fprintf(r, "%7.2f%% →", r.percent(weight.Base))
		}
		amount := r.table.Amount(r.profile, weight.Value)
		fmt.Fprintf(r, "%7.2f%% %s%s  %s\n", r.percent(weight.Value), typeset.Pad("", 8-typeset.Columns(amount)), amount, calls.ActivityNames[activity])
	}
}

func (r *textReport) incidents() {
	if len(r.profile.Incidents) > 0 {
		fmt.Fprintf(r, "\n%s\n", r.paint(typeset.Bold, "Incidents"))
	}
	for _, incident := range r.profile.Incidents {
		fmt.Fprintln(r, " ", calls.Incident(incident))
	}
}

func (r *textReport) hottest(traced bool) {
	title := "Hottest functions"
	if r.table.Compared {
		title = "Largest changes, in percent of the base's total"
	}
	var rows []textRow
	callers := r.table.OwnCallers()
	for _, cost := range r.table.Rank() {
		change := max(cost.Self.Change(), -cost.Self.Change())
		if change == 0 || r.MinPercent == nil && len(rows) == hottestRows ||
			r.MinPercent != nil && r.percent(change) < *r.MinPercent {
			break
		}
		rows = append(rows, textRow{function: &r.table.Functions[cost.Function], children: cost.Children, self: cost.Self,
			remark: strings.TrimSpace(cost.State + " " + r.calledFrom(callers[cost.Function], cost.Self.Value))})
	}
	switch {
	case len(rows) == 1 && traced && rows[0].self == r.table.Total: // every hit is at the one probe
	case len(rows) > 0:
		r.section(title, rows)
	case r.table.Compared:
		fmt.Fprintln(r, "\nNo function changed.")
	}
}

// calledFrom names the program's own functions under which a library function ran the most.
func (r *textReport) calledFrom(callers []calls.Caller, self int64) string {
	const mostShown, nearlyAll, negligible = 2, 95, 10
	var names []string
	for _, caller := range callers[:min(len(callers), mostShown)] {
		f, site, share := r.table.Function(caller.Site), r.table.Sites[caller.Site], calls.Percent(caller.Value, self)
		switch {
		case share >= nearlyAll && site.Line > 0 && !r.Lines:
			file := path.Base(site.File)
			if f.Module == "" {
				file = f.Origin()
			}
			return fmt.Sprintf("← %s (%s:%d)", f.Bare, file, site.Line)
		case share >= nearlyAll:
			return "← " + f.Name
		case share >= negligible:
			names = append(names, fmt.Sprintf("%s %.0f%%", f.Name, share))
		}
	}
	if len(names) == 0 {
		return ""
	}
	return "← " + strings.Join(names, ", ")
}

func (r *textReport) percent(value int64) float64 { return calls.Percent(value, r.whole) }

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
