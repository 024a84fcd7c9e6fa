// Package flame draws flame graphs: an interactive page, and a still picture.
package flame

import (
	"cmp"
	"maps"
	"slices"

	"github.com/fpstack/fpstack/internal/report/calls"
)

// hues are far enough apart to tell in a legend. The first, orange, goes to the heaviest module.
var hues = [...]int{24, 204, 142, 266, 44, 342, 176, 230, 84}

// A swatch is a colour of the legend.
type swatch struct {
	Name string `json:"name"`
	Hue  int    `json:"hue"`
}

// palette gives a hue to each of the heaviest groups of functions, in order. The rest stay grey.
func palette(t *calls.Table, group func(*calls.Function) string) []swatch {
	weights := map[string]float64{}
	for _, cost := range t.Rank() {
		if f := &t.Functions[cost.Function]; f.Kind == calls.Code {
			weights[group(f)] += float64(cost.Children.Size()) // the area of its boxes
		}
	}
	swatches := []swatch{}
	for i, name := range slices.SortedFunc(maps.Keys(weights), func(a, b string) int {
		return cmp.Or(cmp.Compare(weights[b], weights[a]), cmp.Compare(a, b))
	}) {
		if i < len(hues) {
			swatches = append(swatches, swatch{name, hues[i]})
		}
	}
	return swatches
}

// shade is a number from 0 to 99 that sets a name apart from its neighbours, the same in every graph.
func shade(name string) int {
	var sum uint32
	for i := range len(name) {
		sum = (sum ^ uint32(name[i])) * 16777619
	}
	return int(sum >> 8 % 100)
}
