package top

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/fpstack/fpstack/internal/printable/typeset"
)

// A list is a table that can be sorted, with one row selected.
type list struct {
	columns  []column
	rows     []row
	sortedBy int
	selected int
	first    int // the topmost row in view
	// followed is the id of the row that the user went to. Until then, the selection stays at the top.
	followed any
}

type column struct {
	heading string
	widest  int
	numeric bool
}

type row struct {
	id    any // the same from one refresh to the next
	cells []cell
}

// A cell sorts by its falling rank, and then by its text.
type cell struct {
	text  string
	style typeset.Style
	rank  float64
}

func percentCell(percent float64) cell {
	return cell{text: fmt.Sprintf("%.1f%%", percent), style: typeset.Heat(percent), rank: percent}
}

func (l *list) fill(rows []row) {
	l.rows = rows
	slices.SortStableFunc(rows, func(a, b row) int {
		x, y := a.cells[l.sortedBy], b.cells[l.sortedBy]
		return cmp.Or(cmp.Compare(y.rank, x.rank), cmp.Compare(x.text, y.text))
	})
	l.selected = max(0, slices.IndexFunc(rows, func(r row) bool { return r.id == l.followed }))
}

func (l *list) shiftSort(by int) {
	l.sortedBy, l.followed = (l.sortedBy+by+len(l.columns))%len(l.columns), nil
}

func (l *list) move(by int) {
	l.selected = max(0, min(l.selected+by, len(l.rows)-1))
	l.followed = l.current()
}

// current returns the id of the selected row, or nil.
func (l *list) current() any {
	if len(l.rows) == 0 {
		return nil
	}
	return l.rows[l.selected].id
}

// lines draws the heading and the rows in view, in at most height lines.
func (l *list) lines(s screen, height int, active bool) []string {
	room := max(1, height-1)
	l.first = max(0, l.selected-room+1, min(l.first, l.selected, len(l.rows)-room))
	shown := l.rows[l.first:min(len(l.rows), l.first+room)]
	widths, heading := make([]int, len(l.columns)), make([]cell, len(l.columns))
	for i, c := range l.columns {
		heading[i] = cell{text: c.heading, style: typeset.Faint}
		if i == l.sortedBy {
			heading[i] = cell{text: "▾" + c.heading, style: typeset.Bold}
		}
		widths[i] = len(c.heading) + 1
		if c.numeric {
			widths[i] = max(widths[i], len("100.0%"))
		}
		for _, r := range shown {
			widths[i] = max(widths[i], min(c.widest, typeset.Columns(r.cells[i].text)))
		}
	}
	lines := []string{s.line(l.layOut(heading, widths)...)}
	for i, r := range shown {
		cells := l.layOut(r.cells, widths)
		if active && l.first+i == l.selected {
			lines = append(lines, s.bar(cells...))
		} else {
			lines = append(lines, s.line(cells...))
		}
	}
	return lines
}

// layOut pads the cells to their columns. The last takes what the screen has left.
func (l *list) layOut(cells []cell, widths []int) []cell {
	cells = slices.Clone(cells)
	for i := range len(cells) - 1 {
		text := typeset.Clip(cells[i].text, widths[i])
		if l.columns[i].numeric {
			text = strings.Repeat(" ", widths[i]-typeset.Columns(text)) + text
		}
		cells[i].text = typeset.Pad(text, widths[i]+2)
	}
	return cells
}
