// Package top shows a running program's hottest functions and threads in a terminal.
package top

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/fpstack/fpstack/internal/printable"
	"github.com/fpstack/fpstack/internal/printable/typeset"
	"github.com/fpstack/fpstack/internal/report"
	"github.com/fpstack/fpstack/internal/report/calls"
	"github.com/fpstack/fpstack/internal/stack"
)

// A view is what the screen shows. It knows nothing of the terminal.
type view struct {
	options report.Options
	history history

	// The user's choices.
	sinceStart, paused bool
	thread             *stack.Task // the only one whose functions count
	callersOf          *functionID
	query              string
	typing             bool
	active             *list

	profile            *stack.Profile // nil until the first has come
	table              *calls.Table   // of the chosen thread, or of all
	functions, threads list
}

// A functionID finds a function again in the next table.
type functionID struct {
	calls.ID
	name string
}

func idOf(f *calls.Function) functionID { return functionID{f.ID, f.Bare} }

// running adds up the stacks that were on a CPU.
func running(t *calls.Table) int64 { return t.Activities()[calls.Running].Value }

func newView(options report.Options) *view {
	v := &view{options: options}
	v.functions.columns = []column{{"Self", 6, true}, {"Children", 6, true}, {"Module", 20, false}, {"Function", 0, false}}
	v.threads.columns = []column{{"Running", 7, true}, {"TID", 7, true}, {"Thread", 32, false}, {"Mostly in", 0, false}}
	v.active = &v.functions
	return v
}

func (v *view) catchUp() {
	v.profile = v.history.profile(v.sinceStart)
	v.rank()
}

// rank fills both lists from the profile.
func (v *view) rank() {
	if v.profile == nil {
		return
	}
	v.table = calls.Flatten(v.options.Filter.Apply(v.profile), calls.Options{States: true, Lines: v.options.Lines, FullNames: v.options.FullNames})
	byThread := v.table.ByThread()
	v.threads.fill(v.threadRows(byThread))
	if v.thread != nil {
		v.table = cmp.Or(byThread[*v.thread], &calls.Table{Metric: v.table.Metric})
	}
	v.functions.fill(v.functionRows())
}

func (v *view) functionRows() (rows []row) {
	query := strings.ToLower(v.query)
	for _, cost := range v.table.Rank() {
		f := &v.table.Functions[cost.Function]
		if !strings.Contains(strings.ToLower(f.Name+" "+f.Origin()), query) {
			continue
		}
		rows = append(rows, row{idOf(f), []cell{
			percentCell(calls.Percent(cost.Self.Value, v.table.Total.Value)),
			percentCell(calls.Percent(cost.Children.Value, v.table.Total.Value)),
			{text: f.Origin(), style: typeset.Faint}, {text: strings.TrimSpace(f.Name + " " + cost.State)},
		}})
	}
	return rows
}

func (v *view) threadRows(tables map[stack.Task]*calls.Table) (rows []row) {
	tasks := slices.SortedFunc(maps.Keys(tables), func(a, b stack.Task) int {
		return cmp.Or(cmp.Compare(a.TID, b.TID), cmp.Compare(a.Thread, b.Thread))
	})
	several := slices.ContainsFunc(tasks, func(t stack.Task) bool { return t.PID != tasks[0].PID })
	for _, task := range tasks {
		name := task.Thread
		if several && task.Command != name {
			name = task.Command + "/" + name
		}
		t := tables[task]
		rows = append(rows, row{task, []cell{
			percentCell(v.load(running(t))), {text: strconv.Itoa(task.TID), rank: -float64(task.TID), style: typeset.Faint},
			{text: printable.Text(name)}, {text: t.Hottest()},
		}})
	}
	return rows
}

// load turns a weight into a percentage of one CPU.
func (v *view) load(weight int64) float64 {
	if v.table.Metric.Unit != "nanoseconds" {
		weight *= int64(v.profile.Period)
	}
	return calls.Percent(weight, int64(v.profile.Duration))
}
