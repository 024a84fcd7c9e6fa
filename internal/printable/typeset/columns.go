// Package typeset measures, pads and colours text that is already printable, for a terminal.
package typeset

import (
	"strconv"
	"strings"
	"unicode"
)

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
	case r >= 0x300 && unicode.In(r, unicode.Mn, unicode.Me):
		return 0
	case r >= 0x1100 && r <= 0x115f, r >= 0x2e80 && r <= 0xa4cf, r >= 0xac00 && r <= 0xd7a3,
		r >= 0xf900 && r <= 0xfaff, r >= 0xff01 && r <= 0xff60, r >= 0x1f300 && r <= 0x3fffd:
		return 2
	}
	return 1
}

// Count writes n with its thousands apart.
func Count[N int | int64](n N) string {
	digits := strconv.FormatInt(int64(n), 10)
	for i := len(digits) - 3; i > 0 && digits[i-1] != '-'; i -= 3 {
		digits = digits[:i] + "," + digits[i:]
	}
	return digits
}
