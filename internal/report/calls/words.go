package calls

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/fpstack/fpstack/internal/printable"
	"github.com/fpstack/fpstack/internal/stack"
)

// Amount puts a value of a metric in words: "1,204 samples", "12.5 s", "3.2 MiB".
func Amount(value int64, m stack.Metric) string {
	switch m.Unit {
	case "nanoseconds":
		return scaled(value, 1000, "ns", "µs", "ms", "s")
	case "bytes":
		return scaled(value, 1024, "B", "KiB", "MiB", "GiB", "TiB")
	case "count", "":
		if value == 1 && (m.Name == "samples" || m.Name == "hits") {
			return "1 " + strings.TrimSuffix(m.Name, "s")
		}
		return Count(value) + " " + printable.Text(m.Name)
	}
	return Count(value) + " " + printable.Text(m.Unit)
}

func scaled(value int64, step float64, units ...string) string {
	v, i := float64(value), 0
	for ; math.Abs(v) >= step && i < len(units)-1; i++ {
		v /= step
	}
	if i == 0 || math.Abs(v) >= 100 {
		return fmt.Sprintf("%.0f %s", v, units[i])
	}
	return fmt.Sprintf("%.3g %s", v, units[i])
}

// Count writes n with its thousands apart.
func Count(n int64) string {
	digits := strconv.FormatInt(n, 10)
	for i := len(digits) - 3; i > 0 && digits[i-1] != '-'; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	return digits
}

// Percent is part's share of whole, or 0 if there is no whole.
func Percent(part, whole int64) float64 {
	if whole == 0 {
		return 0
	}
	return 100 * float64(part) / float64(whole)
}

// Summary says in a phrase what the table of p holds: "12.1 s of CPU time over 12.5 s".
func (t *Table) Summary(p *stack.Profile) string {
	text := Amount(t.Total.Value, t.Metric)
	measure := p.Mode
	if t.Metric.Unit != "count" && t.Metric.Unit != "" {
		measure = t.Metric.Name
	} else if p.Period > 0 && (measure == "cpu" || measure == "wall") && !t.Compared {
		// The count is of periods, and a late sample stands for several.
		text = Amount(t.Total.Value*int64(p.Period), stack.Metric{Unit: "nanoseconds"})
	}
	switch {
	case measure == "cpu":
		text += " of CPU time"
	case measure == "wall":
		text += " of wall-clock time"
	case measure != p.Mode:
		text += " of " + measure
	}
	if t.Compared {
		return fmt.Sprintf("%s, %+.1f%% from the base's %s", text, Percent(t.Total.Change(), t.Total.Base), Amount(t.Total.Base, t.Metric))
	}
	if p.Duration >= time.Millisecond {
		text += " over " + Amount(int64(p.Duration), stack.Metric{Unit: "nanoseconds"})
	}
	return text
}

// Clip shortens printable text to at most width terminal columns, with an ellipsis at the end.
func Clip(text string, width int) string {
	if Columns(text) <= width {
		return text
	}
	used := 1
	for i, r := range text {
		if used += runeColumns(r); used > width {
			return text[:i] + strings.Repeat("…", max(0, min(width, 1)))
		}
	}
	return text
}

// Pad fills printable text with spaces up to width terminal columns.
func Pad(text string, width int) string {
	return text + strings.Repeat(" ", max(0, width-Columns(text)))
}

// Columns is the width of printable text in a terminal.
func Columns(text string) (n int) {
	for _, r := range text {
		n += runeColumns(r)
	}
	return n
}

// runeColumns knows the large blocks of wide characters: Hangul, CJK, full-width forms and emoji.
func runeColumns(r rune) int {
	switch {
	case r >= 0x300 && r <= 0x36f:
		return 0
	case r >= 0x1100 && r <= 0x115f, r >= 0x2e80 && r <= 0xa4cf, r >= 0xac00 && r <= 0xd7a3,
		r >= 0xf900 && r <= 0xfaff, r >= 0xff01 && r <= 0xff60, r >= 0x1f300 && r <= 0x3fffd:
		return 2
	}
	return 1
}
