// Package printable keeps a target's text from acting on a terminal.
package printable

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Text returns s as one line of valid UTF-8, with control characters, direction
// overrides and stray bytes written as escapes.
func Text(s string) string {
	if !strings.ContainsFunc(s, suspect) {
		return s
	}
	var out strings.Builder
	for len(s) > 0 {
		r, size := utf8.DecodeRuneInString(s)
		switch {
		case !suspect(r):
			out.WriteRune(r)
		case size == 1:
			fmt.Fprintf(&out, `\x%02x`, s[0])
		case r > 0xffff:
			fmt.Fprintf(&out, `\U%08x`, r)
		default:
			fmt.Fprintf(&out, `\u%04x`, r)
		}
		s = s[size:]
	}
	return out.String()
}

func suspect(r rune) bool {
	if r < utf8.RuneSelf {
		return r < ' ' || r == 0x7f
	}
	return r == utf8.RuneError || !unicode.IsGraphic(r)
}

// Ellipsis marks where a target's text was cut at one of the stated limits.
const Ellipsis = "…"

// Cut returns at most limit bytes of s, without half a character, and marks a cut.
func Cut(s string, limit int) string {
	if len(s) <= limit {
		return s
	}
	end := limit
	for end > max(0, limit-utf8.UTFMax+1) && !utf8.RuneStart(s[end]) {
		end--
	}
	return s[:end] + Ellipsis
}
