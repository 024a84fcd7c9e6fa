package sourcemap

import (
	"fmt"
	"testing"
)

// Line 1 has a.ts:1 from column 2, added code from 10 and b.ts:18 from 30. Line 2 has nothing, and line 3 has a.ts:2.
const example = `{"version": 3, "sourceRoot": "../src", "sources": ["a.ts", "my%20b.ts"], "mappings": "EAAA,Q,oBCiBAA;;ADhBA"}`

func found(m *Map, line, column int) string {
	if file, sourceLine, ok := m.Find(line, column); ok {
		return fmt.Sprintf("%s:%d", file, sourceLine)
	}
	return ""
}

func TestFind(t *testing.T) {
	joined := `{"version": 3, "sections": [{"offset": {"line": 0, "column": 0}, "map": ` + example + `},
		{"offset": {"line": 4, "column": 5}, "map": {"sources": ["webpack://app/./c.ts", null], "mappings": "AAAA;AACA,CCAA"}}]}`
	m, err := Parse([]byte(joined), "/srv/dist")
	if err != nil {
		t.Fatal(err)
	}
	for at, want := range map[[2]int]string{
		{1, 1}: "", {1, 2}: "/srv/src/a.ts:1", {1, 9}: "/srv/src/a.ts:1", {1, 10}: "", {1, 99}: "/srv/src/my b.ts:18",
		{2, 0}: "", {3, 7}: "/srv/src/a.ts:2", {4, 0}: "", {5, 4}: "", {5, 5}: "app/c.ts:1", {6, 0}: "app/c.ts:2", {6, 1}: "",
	} {
		if got := found(m, at[0], at[1]); got != want {
			t.Errorf("%v: got %q, want %q", at, got, want)
		}
	}
}

func TestDamageIsRefused(t *testing.T) {
	for _, mappings := range []string{"AA", "ACAA", "AADA", "AAAg", "A!AA", "ggggggggAAAA", "AAAAAA"} {
		if _, err := Parse([]byte(`{"version": 3, "sources": ["a.ts"], "mappings": "`+mappings+`"}`), "/"); err == nil {
			t.Errorf("%q was taken", mappings)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(example, 1, 2)
	f.Fuzz(func(t *testing.T, text string, line, column int) {
		if m, err := Parse([]byte(text), "/"); err == nil {
			if file, sourceLine, ok := m.Find(line, column); ok && (file == "" || sourceLine < 1) {
				t.Errorf("%q:%d", file, sourceLine)
			}
		}
	})
}
