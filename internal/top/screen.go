package top

import (
	"strconv"
	"strings"

	"github.com/fpstack/fpstack/internal/printable/typeset"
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
		text := typeset.Clip(c.text, room)
		room -= typeset.Columns(text)
		out.WriteString(c.style.Paint(text, s.color || c.style == typeset.Reverse))
	}
	return out.String()
}

// fit cuts a line that already has its styles.
func (s screen) fit(line string) string {
	pieces := strings.Split(line, "\x1b[")
	cells := []cell{{text: pieces[0]}}
	for _, piece := range pieces[1:] {
		code, text, _ := strings.Cut(piece, "m")
		style, _ := strconv.Atoi(code)
		cells = append(cells, cell{text: text, style: typeset.Style(style)})
	}
	return s.line(cells...)
}

// bar is a line in reverse video across the screen, which shows without colour too.
func (s screen) bar(cells ...cell) string {
	var text string
	for _, c := range cells {
		text += c.text
	}
	return s.line(cell{text: typeset.Pad(text, s.width), style: typeset.Reverse})
}
