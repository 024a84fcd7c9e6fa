// Package typeset measures, pads and colours text that is already printable, for a terminal.
package typeset

import (
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/rivo/uniseg"
)

// Clip shortens printable text to at most width terminal columns, with an ellipsis at the end.
func Clip(text string, width int) string {
	if Columns(text) <= width {
		return text
	}
	if width < 1 {
		return ""
	}
	end, room := 0, width-1
	for {
		cluster, _, columns, _ := uniseg.FirstGraphemeClusterInString(text[end:], -1)
		if cluster == "" || columns > room {
			return text[:end] + "…"
		}
		end += len(cluster)
		room -= columns
	}
}

// Pad fills printable text with spaces up to width terminal columns.
func Pad(text string, width int) string {
	return text + strings.Repeat(" ", max(0, width-Columns(text)))
}

// Columns is the width of printable text in a terminal.
func Columns(text string) int {
	if utf8.RuneCountInString(text) == len(text) { // ASCII, as nearly all of a dump's names are
		return len(text)
	}
	return uniseg.StringWidth(text)
}

// Count writes n with its thousands apart.
func Count[N int | int64](n N) string {
	digits := strconv.FormatInt(int64(n), 10)
	for i := len(digits) - 3; i > 0 && digits[i-1] != '-'; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	return digits
}
