// Package folded reads and writes stacks as lines of the form "root;caller;leaf COUNT".
package folded

import (
	"bufio"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/fpstack/fpstack/internal/report/calls"
)

// Write writes each distinct stack once, sorted. A comparison has two counts
// on a line, the base's first, which is what flamegraph.pl takes.
func Write(w io.Writer, t *calls.Table) error {
	// A line is kept as numbers, which sort as its names do. As text, all of them could take gigabytes.
	type line struct {
		names []int32
		calls.Weight
	}
	names, numbers := sortedNames(t)
	var lines []line
	for _, s := range t.Stacks {
		if s.Size() != 0 {
			l := line{t.AppendFunctions(make([]int32, 0, len(s.Sites)), s), s.Weight}
			for i, function := range l.names {
				l.names[i] = numbers[function]
			}
			lines = append(lines, l)
		}
	}
	slices.SortFunc(lines, func(a, b line) int { return slices.Compare(a.names, b.names) })
	out := bufio.NewWriter(w)
	for i, l := range lines {
		if i+1 < len(lines) && slices.Equal(l.names, lines[i+1].names) {
			lines[i+1].Add(l.Weight)
			continue
		}
		separator := ""
		for _, name := range l.names {
			_, _ = out.WriteString(separator) // Flush reports the error
			_, _ = out.WriteString(names[name])
			separator = ";"
		}
		if t.Compared {
			fmt.Fprint(out, " ", calls.Decimal(l.Base, t.Metric))
		}
		fmt.Fprintln(out, "", calls.Decimal(l.Value, t.Metric))
	}
	return out.Flush()
}

// sortedNames returns the distinct names, and the index among them of each function's.
func sortedNames(t *calls.Table) (names []string, numbers []int32) {
	all := make([]string, len(t.Functions))
	for i, f := range t.Functions {
		all[i] = strings.ReplaceAll(f.Name, ";", ":")
	}
	names = slices.Compact(slices.Sorted(slices.Values(all)))
	for _, name := range all {
		number, _ := slices.BinarySearch(names, name)
		numbers = append(numbers, int32(number))
	}
	return names, numbers
}
