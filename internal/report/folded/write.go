// Package folded reads and writes stacks as lines of the form "root;caller;leaf COUNT".
package folded

import (
	"bufio"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/fpstack/fpstack/internal/report/calls"
)

// Write writes each distinct stack once, sorted. A comparison has two counts
// on a line, the base's first, which is what flamegraph.pl takes.
func Write(w io.Writer, t *calls.Table) error {
	names := make([]string, len(t.Functions))
	for i, f := range t.Functions {
		names[i] = strings.ReplaceAll(f.Name, ";", ":")
	}
	weights := map[string]*calls.Weight{}
	var line []byte
	for _, s := range t.Stacks {
		if s.Size() == 0 {
			continue
		}
		line = line[:0]
		for _, site := range s.Sites {
			line = append(append(line, ';'), names[t.Sites[site].Function]...)
		}
		if weight := weights[string(line[1:])]; weight != nil {
			weight.Add(s.Weight)
		} else {
			weights[string(line[1:])] = new(s.Weight)
		}
	}
	out := bufio.NewWriter(w)
	for _, stack := range slices.Sorted(maps.Keys(weights)) {
		if t.Compared {
			fmt.Fprintln(out, stack, weights[stack].Base, weights[stack].Value)
		} else {
			fmt.Fprintln(out, stack, weights[stack].Value)
		}
	}
	return out.Flush()
}
