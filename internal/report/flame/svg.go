package flame

import (
	"bufio"
	"fmt"
	"html"
	"io"
	"math"

	"github.com/fpstack/fpstack/internal/printable/typeset"
	"github.com/fpstack/fpstack/internal/report/calls"
	"github.com/fpstack/fpstack/internal/stack"
)

// The picture's measures, in pixels.
const (
	pictureWidth = 1200
	margin       = 16
	graphWidth   = pictureWidth - 2*margin
	graphTop     = 66
	rowHeight    = 20
	glyphWidth   = 6.7 // of the 11-pixel monospaced font
	thinnestBox  = 0.5
	deepestRow   = 500 // viewers refuse a much taller picture
)

type box struct {
	node     *calls.Node
	row      int
	x, width float64
}

type picture struct {
	*bufio.Writer
	table *calls.Table
	hues  map[string]int
}

// SVG writes a picture with no script, so that it shows wherever an image does.
func SVG(w io.Writer, p *stack.Profile, o Options) error {
	pic := picture{bufio.NewWriter(w), o.table(p), map[string]int{}}
	notes := footnotes(p)
	boxes, rows := layOut(pic.table.Tree(calls.Shape{Invert: o.Invert}))
	if rows > deepestRow {
		notes = append(notes, fmt.Sprintf("Recursion is folded, and no more than %d rows are drawn.", deepestRow))
		boxes, rows = layOut(pic.table.Tree(calls.Shape{Invert: o.Invert, FoldRecursion: true}))
	}
	legendTop := graphTop + rows*rowHeight + 14
	height := legendTop + 24 + 17*len(notes)

	fmt.Fprintf(pic, `<?xml version="1.0" encoding="UTF-8"?>
<svg xmlns="http://www.w3.org/2000/svg" width="%[1]d" height="%[2]d" viewBox="0 0 %[1]d %[2]d" font-family="system-ui, sans-serif" font-size="12" fill="#6b6660">
<rect width="100%%" height="100%%" fill="#fcfbf9"/>
<text x="%[3]d" y="30" font-size="17" font-weight="600" fill="#211d1a">%[4]s</text>
<text x="%[3]d" y="50">%[5]s</text>
`, pictureWidth, height, margin, html.EscapeString(typeset.Clip(title(p), 110)), html.EscapeString(pic.table.Summary(p)))
	pic.legend(legendTop)
	fmt.Fprintln(pic, `<g font-family="ui-monospace, Menlo, Consolas, 'DejaVu Sans Mono', monospace" font-size="11" fill="#211d1a">`)
	for _, b := range boxes {
		pic.box(b)
	}
	fmt.Fprintln(pic, "</g>")
	for i, note := range notes {
		fmt.Fprintf(pic, "<text x=\"%d\" y=\"%d\">%s</text>\n", margin, legendTop+30+17*i, html.EscapeString(note))
	}
	fmt.Fprintln(pic, "</svg>")
	return pic.Flush()
}

// layOut places the boxes that are wide enough to see. It stops one row past deepestRow.
func layOut(tree *calls.Tree) (boxes []box, rows int) {
	// In a comparison both sides add to a width, so that what has vanished still shows.
	size := func(n *calls.Node) float64 { return float64(n.Value) + float64(n.Base) }
	boxes = []box{{tree.Root, 0, margin, graphWidth}}
	for i := 0; i < len(boxes) && boxes[i].row < deepestRow; i++ {
		x := boxes[i].x
		for _, child := range tree.Children(boxes[i].node) {
			width := graphWidth * size(child) / size(tree.Root)
			if width >= thinnestBox {
				boxes = append(boxes, box{child, boxes[i].row + 1, x, width})
			}
			x += width
		}
	}
	return boxes, boxes[len(boxes)-1].row + 1
}

func (pic picture) legend(top int) {
	swatches := []swatch{{"more than in the base", grewHue}, {"less", shrankHue}}
	if !pic.table.Compared {
		swatches = palette(pic.table, group)
	}
	x := margin
	for _, s := range swatches {
		pic.hues[s.Name] = s.Hue
		width := 34 + 7*typeset.Columns(s.Name)
		if s.Name == "" || x+width > pictureWidth {
			continue
		}
		fmt.Fprintf(pic, "<rect x=\"%d\" y=\"%d\" width=\"11\" height=\"11\" rx=\"3\" fill=\"%s\"/><text x=\"%d\" y=\"%d\">%s</text>\n",
			x, top, tint(s.Hue, 52), x+16, top+10, html.EscapeString(s.Name))
		x += width
	}
}

func (pic picture) box(b box) {
	t, f := pic.table, &calls.Function{Name: "all", Kind: calls.Owner}
	if b.row > 0 {
		f = &t.Functions[b.node.Function]
	}
	share := fmt.Sprintf("%.2f%%", calls.Percent(b.node.Value, t.Total.Value))
	if t.Compared {
		share = "base " + calls.Amount(b.node.Base, t.Metric)
	}
	y := graphTop + b.row*rowHeight
	fmt.Fprintf(pic, `<g><title>%s (%s, %s)</title><rect x="%.1f" y="%d" width="%.1f" height="%d" rx="2" fill="%s"/>`,
		html.EscapeString(f.Name), html.EscapeString(calls.Amount(b.node.Value, t.Metric)), html.EscapeString(share),
		b.x, y, max(b.width-1, thinnestBox), rowHeight-1, pic.fill(f, b.node.Weight))
	if room := int((b.width - 9) / glyphWidth); room >= 3 {
		label := f.Name
		if typeset.Columns(label) > room {
			label = typeset.Clip(brief(f), room)
		}
		fmt.Fprintf(pic, `<text x="%.1f" y="%d">%s</text>`, b.x+5, y+13, html.EscapeString(label))
	}
	fmt.Fprintln(pic, "</g>")
}

const grewHue, shrankHue = 6, 212

// fill follows the light theme of page/colors.js.
func (pic picture) fill(f *calls.Function, weight calls.Weight) string {
	switch {
	case pic.table.Compared && weight.Change() != 0:
		strength, hue := math.Abs(float64(weight.Change()))/float64(weight.Size()), grewHue
		if weight.Change() < 0 {
			hue = shrankHue
		}
		return rgb(hue, 0.25+0.6*math.Sqrt(strength), 0.89-0.22*strength)
	case pic.table.Compared || f.Kind != calls.Code:
		return rgb(35, 0.1, 0.89)
	}
	hue, listed := pic.hues[group(f)]
	if !listed {
		return rgb(220, 0.14, 0.78+0.007*float64(shade(f.Bare)%10))
	}
	return tint(hue, shade(f.Bare))
}

func tint(hue, shade int) string {
	saturation, lightness := 0.52, 0.7
	switch {
	case hue < 60:
		saturation = 0.9
	case hue > 190: // blues look darker than they are
		saturation, lightness = 0.72, 0.76
	}
	return rgb(hue+shade/10-5, saturation, lightness+0.008*float64(shade%10))
}

// rgb converts from hue, saturation and lightness, which not every viewer takes.
func rgb(hue int, saturation, lightness float64) string {
	channel := func(n float64) int {
		k := math.Mod(n+float64(hue+360)/30, 12)
		return int(math.Round(255 * (lightness - saturation*min(lightness, 1-lightness)*max(-1, min(k-3, 9-k, 1)))))
	}
	return fmt.Sprintf("#%02x%02x%02x", channel(0), channel(8), channel(4))
}
