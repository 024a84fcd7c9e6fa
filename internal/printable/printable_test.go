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

func TestEscapesAreGos(t *testing.T) {
	if got := Text("\x1b\xff\u202e\U000e00011"); got != `\x1b\xff\u202e\U000e00011` {
		t.Error(got)
	}
}

func TestCut(t *testing.T) {
	for text, want := range map[string]string{"abcd": "abcd", "abcde": "abcd…", "ab世": "ab…", "\x80\x80\x80\x80\x80": "\x80…"} {
		if got := Cut(text, 4); got != want {
			t.Errorf("%q gives %q, want %q", text, got, want)
		}
	}
}
