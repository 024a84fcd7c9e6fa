package report

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/fpstack/fpstack/internal/printable"
	"github.com/fpstack/fpstack/internal/printable/typeset"
	"github.com/fpstack/fpstack/internal/report/calls"
)

const (
	listedFunctions = 5 // unless all rows are asked for
	contextLines    = 3 // around each line that has samples
	longestLine     = 400
)

// list prints the source of the functions that Options.List names, with each line's share.
func (r *textReport) list() {
	wanted := r.listed()
	byFunction := map[int32]map[string]map[int]calls.Cost{}
	for id, cost := range r.table.BySite(wanted) {
		site := r.table.Sites[id]
		if byFunction[site.Function] == nil {
			byFunction[site.Function] = map[string]map[int]calls.Cost{}
		}
		files := byFunction[site.Function]
		if files[site.File] == nil {
			files[site.File] = map[int]calls.Cost{}
		}
		files[site.File][site.Line] = cost
	}
	costs := slices.DeleteFunc(r.table.Rank(), func(c calls.Cost) bool { return byFunction[c.Function] == nil })
	slices.SortStableFunc(costs, func(a, b calls.Cost) int { return cmp.Compare(b.Children.Size(), a.Children.Size()) })
	if len(costs) == 0 {
		fmt.Fprintf(r, "\nNo sample is in a function that matches %q.\n", r.List)
	}
	for i, cost := range costs {
		if i == listedFunctions && r.MinPercent == nil {
			fmt.Fprintf(r, "\n%d more functions match; --full lists them all.\n", len(costs)-i)
			return
		}
		f, files := &r.table.Functions[cost.Function], byFunction[cost.Function]
		fmt.Fprintf(r, "\n%s: %.2f%%, and %.2f%% in itself\n", r.paint(typeset.Bold, f.Name), r.percent(cost.Children.Value), r.percent(cost.Self.Value))
		for _, file := range slices.Sorted(maps.Keys(files)) {
			r.listFile(f, file, files[file])
		}
	}
}

// listed takes List as a name if some function has it, so that "operator*" and "get" mean what they say.
func (r *textReport) listed() func(*calls.Function) bool {
	named := func(f *calls.Function) bool {
		return f.Kind == calls.Code && (f.Name == r.List || f.Bare == r.List || strings.HasSuffix(f.Bare, "."+r.List) || strings.HasSuffix(f.Bare, "::"+r.List))
	}
	pattern, err := regexp.Compile(r.List)
	if err != nil || slices.ContainsFunc(r.table.Functions, func(f calls.Function) bool { return named(&f) }) {
		return named
	}
	return func(f *calls.Function) bool { return f.Kind == calls.Code && pattern.MatchString(f.Name) }
}

func (r *textReport) listFile(f *calls.Function, file string, costs map[int]calls.Cost) {
	source, err := r.source(f, file)
	numbers := slices.Sorted(maps.Keys(costs))
	if err == nil && numbers[len(numbers)-1] > len(source) {
		err = errors.New("it is shorter than the file that the program came from")
	}
	switch {
	case file == "" && f.Module != "":
		fmt.Fprintf(r, "%s has no lines for it: build it with -g, or give --debug-dir\n", f.Origin())
	case file == "":
		fmt.Fprintln(r, "the profile has no lines for it")
	case err != nil:
		source = nil
		fmt.Fprintf(r, "%s is not shown: %s\n", file, printable.Text(err.Error()))
	default:
		fmt.Fprintln(r, r.paint(typeset.Faint, file))
	}
	if file == "" {
		return
	}
	heading := r.figureHeadings()
	fmt.Fprintln(r, r.paint(typeset.Faint, heading+" Line"))
	last := 0
	for _, line := range withContext(numbers, len(source)) {
		if source != nil && last > 0 && line > last+1 {
			fmt.Fprintln(r, r.paint(typeset.Faint, typeset.Pad("", len(heading))+"    ⋮"))
		}
		last = line
		if cost, sampled := costs[line]; sampled {
			r.figures(textRow{children: cost.Children, self: cost.Self})
		} else {
			fmt.Fprint(r, typeset.Pad("", len(heading)))
		}
		fmt.Fprintln(r, r.sourceLine(source, line, r.Width-len(heading)))
	}
}

func (r *textReport) sourceLine(source []string, line, room int) string {
	if line <= 0 {
		return "    ?"
	}
	text := fmt.Sprintf("%5d", line)
	if source != nil {
		code := strings.ReplaceAll(printable.Cut(source[line-1], longestLine), "\t", "    ")
		text = strings.TrimRight(text+"  "+printable.Text(strings.TrimSuffix(code, "\r")), " ")
	}
	if r.Width > 0 && !r.FullNames {
		return typeset.Clip(text, max(room, 24))
	}
	return text
}

// withContext adds to some sorted lines those near them, in a file of so many.
func withContext(sampled []int, length int) []int {
	lines := slices.Clone(sampled)
	for _, line := range sampled {
		for near := max(1, line-contextLines); line > 0 && near <= min(length, line+contextLines); near++ {
			lines = append(lines, near)
		}
	}
	slices.Sort(lines)
	return slices.Compact(lines)
}
