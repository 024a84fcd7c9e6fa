package printable

import (
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"
)

func FuzzText(f *testing.F) {
	for _, seed := range []string{"plain é 世界", "\x1b[2J", "a\nb\r", "\xff\xc3", "\u202e", "\u009b"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		got := Text(text)
		if !utf8.ValidString(got) || strings.ContainsFunc(got, func(r rune) bool { return unicode.In(r, unicode.Cc, unicode.Bidi_Control) }) || Text(got) != got {
			t.Errorf("%q gives %q", text, got)
		}
	})
}
