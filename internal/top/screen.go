package top

import (
	"strings"

	"github.com/fpstack/fpstack/internal/report/calls"
)

// The terminal's styles, by their SGR numbers.
const (
	bold    = "1"
	faint   = "2"
	reverse = "7"
	red     = "31"
	yellow  = "33"
)

// A screen makes lines that fit a terminal.
type screen struct {
	width, height int
	color         bool
}

// line joins cells, as far as they fit.
func (s screen) line(cells ...cell) string {
	var out strings.Builder
	room := s.width
	for _, c := range cells {
		text := calls.Clip(c.text, room)
		room -= calls.Columns(text)
		if c.style == reverse || c.style != "" && s.color {
			text = "\x1b[" + c.style + "m" + text + "\x1b[0m"
		}
		out.WriteString(text)
	}
	return out.String()
}

// fit cuts a line that already has its styles.
func (s screen) fit(line string) string {
	pieces := strings.Split(line, "\x1b[")
	cells := []cell{{text: pieces[0]}}
	for _, piece := range pieces[1:] {
		style, text, _ := strings.Cut(piece, "m")
		cells = append(cells, cell{text: text, style: style})
	}
	return s.line(cells...)
}

// bar is a line in reverse video across the screen, which shows without colour too.
func (s screen) bar(cells ...cell) string {
	var text string
	for _, c := range cells {
		text += c.text
	}
	return s.line(cell{text: calls.Pad(text, s.width), style: reverse})
}
