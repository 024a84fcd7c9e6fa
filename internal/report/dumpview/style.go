package dumpview

import (
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/fpstack/fpstack/internal/printable/typeset"
)

// The styles, by what they are for.
const (
	plain    = typeset.Plain
	title    = typeset.Bold
	faint    = typeset.Faint
	alarm    = typeset.BrightRed
	notice   = typeset.Yellow
	active   = typeset.Green
	source   = typeset.Cyan
	language = typeset.Magenta
)

func styleOf(r rank) typeset.Style {
	switch r {
	case rankCrashed, rankInFinding:
		return alarm
	case rankRunning:
		return active
	case rankIdle:
		return plain
	}
	return notice
}

func (v *view) paint(style typeset.Style, text string) string { return style.Paint(text, v.Color) }

func (v *view) line(parts ...string) {
	for _, part := range parts {
		_, _ = v.out.WriteString(part) // Flush reports the error
	}
	_ = v.out.WriteByte('\n')
}

func (v *view) note(format string, args ...any) { v.line(v.paint(faint, fmt.Sprintf(format, args...))) }

// columns is the width to fill where there is a choice.
func (v *view) columns() int {
	if v.Width == 0 {
		return 100
	}
	return v.Width
}

// fit cuts the middle out of a name, so that a line which has used some columns on other things does not wrap.
func (v *view) fit(name string, used int) string {
	room := max(v.Width-used, maxNameColumn)
	if v.Width == 0 || v.Full || utf8.RuneCountInString(name) <= room {
		return name
	}
	runes := []rune(name)
	return string(runes[:room/2]) + "…" + string(runes[len(runes)-(room-1)/2:])
}

// limit is how many of n lines to show. One more is shown rather than counted.
func (v *view) limit(n, most int) int {
	if v.Full || n <= most+1 {
		return n
	}
	return most
}

// span lists a few items, and of many the first and the last.
func (v *view) span(items []string) string {
	if v.Full || len(items) <= 3 {
		return join(items)
	}
	return items[0] + " … " + items[len(items)-1]
}

func join(items []string) string { return strings.Join(items, ", ") }

// prefixed puts a prefix before text, unless there is no text.
func prefixed(prefix, text string) string { return enclosed(prefix, text, "") }

func enclosed(before, text, after string) string {
	if text == "" {
		return ""
	}
	return before + text + after
}

func plural(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return typeset.Count(n) + " " + noun
}
