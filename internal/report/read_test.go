package report

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"io"
	"runtime/pprof"
	"strings"
	"testing"

	"github.com/fpstack/fpstack/internal/report/profiletest"
	"github.com/fpstack/fpstack/internal/stack"
)

const clean = "main;operator new(unsigned long) 7\nmain;é 2 go 5\n"

func zipped(text string) string {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, _ = io.WriteString(w, text)
	_ = w.Close()
	return out.String()
}

func TestUntidyFoldedFilesReadAsCleanOnes(t *testing.T) {
	utf16 := []byte("\xff\xfe")
	for _, r := range strings.ReplaceAll(clean, "\n", "\r\n") {
		utf16 = append(utf16, byte(r), byte(r>>8))
	}
	for name, text := range map[string]string{
		"clean":       clean,
		"CRLF":        strings.ReplaceAll(clean, "\n", "\r\n"),
		"CR":          strings.ReplaceAll(clean, "\n", "\r"),
		"mixed ends":  strings.Replace(clean, "\n", "\r", 1),
		"BOM":         "\ufeff" + clean,
		"UTF-16":      string(utf16),
		"blank lines": "\n \t\n" + strings.ReplaceAll(clean, "\n", "\n\n"),
		"no last end": strings.TrimSpace(clean),
		"DOS end":     clean + "\x1a",
		"comments":    "# made on day 3\n#header\n" + clean,
		"padding":     "  main ; operator new(unsigned long)\t7  \nmain;é 2 go;   5\n",
		"repeats":     "main;é 2 go 2\nmain;operator new(unsigned long) 7.0\nmain;é 2 go 3\nnever 0\n",
		"gzip":        zipped(clean),
	} {
		p, err := ReadProfile(strings.NewReader(text))
		if err != nil {
			t.Errorf("%s: %v", name, err)
		} else if got := written(t, p, Options{Format: Folded}); got != clean || len(p.Notes) > 0 {
			t.Errorf("%s: got %q, with notes %q", name, got, p.Notes)
		}
	}
}

func TestFoldedDifferenceIsNotMisreadInSilence(t *testing.T) {
	p, err := ReadProfile(strings.NewReader(written(t, changed(t), Options{Format: Folded})))
	if err != nil || len(p.Notes) != 1 || !strings.Contains(p.Notes[0], "two numbers") {
		t.Fatalf("%v, %+v", err, p)
	}
	if got, want := written(t, p, Options{Format: Folded}), written(t, changed(t), Options{Format: Folded}); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	if got := written(t, p, Options{}); !strings.Contains(got, "30.00%   60.00%   +30.00%  +30.00%  hash\n") {
		t.Error(got)
	}
}

func TestFoldedCountsKeepTheirValues(t *testing.T) {
	for _, c := range []struct{ text, folded, total string }{
		{"a 1.5\nb 2\n", "a 1.5\nb 2\n", "3.5 samples"},
		{"a 0.0004\nb 1234.1\n", "a 0.0004\nb 1234.1\n", "1,234.1004 samples"},
		{"a 1e3\nb 2.5E+01\n", "a 1000\nb 25\n", "1,025 samples"},
		{"a 1e-7\nb .5\n", "a 0.0000001\nb 0.5\n", "0.5000001 samples"},
		{"a 9007199254740993\n", "a 9007199254740993\n", "9,007,199,254,740,993 samples"},
		{"a 3\n 5\n", "[incomplete] 5\na 3\n", "8 samples"},
		{"a 1.5 3\n 0.5 1\n", "[incomplete] 0.5 1\na 1.5 3\n", "4 samples, +100.0% from the base's 2 samples"},
		{"worker 1 3\nmain 2\n", "main 2\nworker 1 3\n", "5 samples"},
	} {
		p, err := ReadProfile(strings.NewReader(c.text))
		if err == nil { // what is saved must keep them too
			p, err = ReadProfile(strings.NewReader(written(t, p, Options{Format: Pprof})))
		}
		if err != nil {
			t.Fatalf("%q: %v", c.text, err)
		}
		if got, text := written(t, p, Options{Format: Folded}), written(t, p, Options{}); got != c.folded || !strings.HasPrefix(text, c.total+"\n") {
			t.Errorf("%q gives %q, and\n%s", c.text, got, text)
		}
	}
	now, _ := ReadProfile(strings.NewReader("a 2.5\n"))
	base, _ := ReadProfile(strings.NewReader("a 2\n"))
	if both, err := Compare(now, base, false); err != nil || written(t, both, Options{Format: Folded}) != "a 2 2.5\n" {
		t.Errorf("decimals beside whole counts: %v, %+v", err, both)
	}
	if got := written(t, now, Options{Format: Speedscope}); !strings.Contains(got, `"weights":[2.5]`) {
		t.Error(got)
	}
}

func TestLegacyPprofIsNamed(t *testing.T) {
	files := []string{string(binary.LittleEndian.AppendUint64(make([]byte, 8), 3)) + strings.Repeat("\x00", 24), "\x00\x00\x00\x00\x00\x00\x00\x03\x00\x00\x00\x00"}
	for _, kind := range []string{"heap", "goroutine", "mutex", "block", "threadcreate"} {
		var text strings.Builder
		if err := pprof.Lookup(kind).WriteTo(&text, 1); err != nil {
			t.Fatal(err)
		}
		files = append(files, text.String())
	}
	for _, file := range files {
		if _, err := ReadProfile(strings.NewReader(file)); err == nil || !strings.Contains(err.Error(), "legacy") || !strings.Contains(err.Error(), "pprof -proto") {
			t.Errorf("%.30q: %v", file, err)
		}
	}
}

func TestBadInputIsExplained(t *testing.T) {
	saved := written(t, profiletest.Shop(), Options{Format: Pprof})
	for text, want := range map[string]string{
		"a 1\n\r\nb;c\n":                     `line 3: want "root;caller;leaf COUNT", found "b;c"`,
		"a 1\nb -4\n":                        "line 2: want",
		"":                                   "it is empty",
		"a inf\n":                            "line 1: want",
		"a 1e99\n":                           "line 1: the count 1e99 is too large",
		"a 1,234\n":                          "line 1: want",
		"a 99999999999999999999\n":           "line 1: the count 99999999999999999999 is too large",
		"a 9223372036854775807\nb 1\n":       "add up to more than 63 bits",
		saved[:len(saved)/2]:                 "cut short",
		"\x0a\x04\x08\x01\x10":               "not a valid pprof profile",
		"\x7fELF\x02\x01\x01\x00":            "fpstack dump",
		"PERFILE2\x68\x00":                   "perf's own data",
		`{"schema": 1}`:                      "not JSON",
		"<!DOCTYPE html>\n<html>":            "not JSON, HTML or SVG",
		strings.Repeat("long;", 100) + "end": `found "…`,
	} {
		if _, err := ReadProfile(strings.NewReader(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.30q: got %v, want %q", text, err, want)
		}
	}
}

// FuzzReadProfile also shows whatever was read, since a reader's real fault is a profile that a writer cannot take.
func FuzzReadProfile(f *testing.F) {
	f.Add([]byte(clean + "[incomplete];x 0.25\n; 1\n"))
	f.Add([]byte("\xff\xfea\x00 \x001\x00"))
	for _, p := range []*stack.Profile{profiletest.Shop(), profiletest.Waiting()} {
		raw, err := readInflated(strings.NewReader(written(f, p, Options{Format: Pprof})))
		if err != nil {
			f.Fatal(err)
		}
		f.Add(raw)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		p, err := ReadProfile(bytes.NewReader(data))
		if err != nil {
			return
		}
		odd := len(data)%2 == 1
		for _, format := range formats {
			_ = WriteProfile(io.Discard, p, Options{Format: format, Invert: odd, Threads: odd, Width: len(data) % 100})
		}
		if both, err := Compare(p, p, odd); err == nil {
			written(t, both, Options{})
		}
	})
}
