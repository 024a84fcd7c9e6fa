package top

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/fpstack/fpstack/internal/printable"
	"github.com/fpstack/fpstack/internal/printable/typeset"
	"github.com/fpstack/fpstack/internal/report"
	"github.com/fpstack/fpstack/internal/report/profiletest"
	"github.com/fpstack/fpstack/internal/stack"
)

const up, down, right, left, escape = "\x1b[A", "\x1bOB", "\x1b[C", "\x1b[D", "\x1b"

var styles = regexp.MustCompile("\x1b\\[[0-9]+m")

func viewOf(profiles ...*stack.Profile) *view {
	v := newView(report.Options{})
	for _, p := range profiles {
		v.history.add(p)
	}
	v.catchUp()
	return v
}

// after types keys, and returns the screen with single spaces, no empty lines, and ">" for the selection.
func (v *view) after(keys string) string {
	for _, k := range splitKeys(keys) {
		v.press(k, 3)
	}
	var text string
	for _, line := range v.draw(screen{width: 100, height: 24}) {
		line = styles.ReplaceAllString(strings.ReplaceAll(line, "\x1b[7m", "> "), "")
		if line != "" {
			text += strings.Join(strings.Fields(line), " ") + "\n"
		}
	}
	return text
}

func TestFirstScreen(t *testing.T) {
	want := `./shop --port 80
100% running 1 s of CPU time over 1 s
a note for the reader
▾Running TID Thread Mostly in
60.0% 81 shop hash
28.0% 83 shop/worker memcpy
12.0% 90 helper render
▾Self Children Module Function
> 38.0% 38.0% libc.so.6 memcpy
30.0% 30.0% shop hash
20.0% 50.0% shop parse
12.0% 12.0% page.py render
0.0% 75.0% shop serve
0.0% 72.0% shop main
0.0% 25.0% libc.so.6 libc.so.6+0x89000
0.0% 3.0% [incomplete]
q quit Enter callers Tab threads ←→ sort / filter Space pause a all time
`
	if diff := cmp.Diff(want, viewOf(profiletest.Shop()).after("")); diff != "" {
		t.Error(diff)
	}
}

func TestKeys(t *testing.T) {
	for keys, want := range map[string]string{
		down + down + up:   "> 30.0% 30.0% shop hash",
		"\x1b[6~":          "> 12.0% 12.0% page.py render",
		"\x1b[F" + down:    "> 0.0% 3.0% [incomplete]",
		right:              "Self ▾Children Module Function\n> 0.0% 75.0% shop serve",
		left + down + down: "▾Function\n0.0% 3.0% [incomplete]\n30.0% 30.0% shop hash\n> 0.0% 25.0%",
		"\r": "Callers of memcpy\nChildren Self Module Symbol\n38.00% 38.00% libc.so.6 memcpy\n25.00% 0.00% shop ├─ serve\n" +
			"25.00% 0.00% libc.so.6 │ libc.so.6+0x89000\n10.00% 0.00% shop ├─ main\n3.00% 0.00% └─ [incomplete]\n",
		"jj\r":                 "Symbol\n50.00% 20.00% shop parse\n50.00% 0.00% shop serve\n50.00% 0.00% shop main\nq",
		"j\r" + escape:         "> 30.0% 30.0% shop hash",
		"/PAq\x7fr":            "Function\n> 20.0% 50.0% shop parse\n/PAr",
		"/none\r\r":            "Function\n/none",
		"\tj\r":                "Only worker (tid 83) of ./shop --port 80\n28% running",
		"\tj\rj":               "100.0% 100.0% libc.so.6 memcpy\n> 0.0% 89.3%",
		"\tj\r" + escape:       "38.0% 38.0% libc.so.6 memcpy",
		"\t" + right + right:   "▾Thread Mostly in\n> 12.0% 90 helper render",
		" ":                    "PAUSED",
		"\x1b[99;5u\xff\x1b[1": "> 38.0%",
	} {
		if got := viewOf(profiletest.Shop()).after(keys); !strings.Contains(got, want) {
			t.Errorf("after %q the screen lacks %q:\n%s", keys, want, got)
		}
	}
}

func TestOldSamplesLeaveTheRecentView(t *testing.T) {
	early := profiletest.Shop()
	late := *early
	late.Samples = early.Samples[:1]
	v := viewOf(early)
	v.after("j")
	for range 100 {
		v.history.add(&late)
	}
	v.catchUp()
	// The selection has stayed with its function, which moved up.
	if got := v.after(""); !strings.Contains(got, "1.5 s of CPU time over 5 s") || !strings.Contains(got, "> 100.0% 100.0% shop hash") || strings.Contains(got, "memcpy") {
		t.Error(got)
	}
	if got := v.after("a"); !strings.Contains(got, "31 s of CPU time over 101 s, since the start") || !strings.Contains(got, "memcpy") {
		t.Error(got)
	}
	if kept := len(v.history.all.Samples); kept != len(early.Samples) {
		t.Errorf("%d samples are kept for %d distinct stacks", kept, len(early.Samples))
	}
}

func TestWaitingThreads(t *testing.T) {
	if got := viewOf(profiletest.Waiting()).after(""); !strings.Contains(got, "--mode wall") {
		t.Error(got)
	}
	if got := viewOf(profiletest.Waiting().Waits).after(""); !strings.Contains(got, "0.0% 90 helper render [sleeping in futex]") {
		t.Error(got)
	}
}

func TestEveryScreenFitsAndIsPlainText(t *testing.T) {
	for _, p := range []*stack.Profile{profiletest.Shop(), profiletest.Hostile(), profiletest.Large(50)} {
		for _, keys := range []string{"", "\r", "\t\r", "/日本", "\x1b[F"} {
			v := viewOf(p)
			v.after(keys)
			for _, size := range [][2]int{{1, 1}, {200, 2}, {3, 50}, {20, 5}, {40, 12}, {80, 24}} {
				name, lines := fmt.Sprintf("%q at %v", keys, size), v.draw(screen{size[0], size[1], true})
				if len(lines) != size[1] {
					t.Errorf("%s: %d lines", name, len(lines))
				}
				for _, line := range lines {
					line = styles.ReplaceAllString(line, "")
					if typeset.Columns(line) > size[0] || printable.Text(line) != line {
						t.Fatalf("%s: %q", name, line)
					}
				}
			}
		}
	}
}

func FuzzKeys(f *testing.F) {
	f.Add("\tj\r/a\x7f\r\r \x1b[6~a\x1b")
	f.Fuzz(func(_ *testing.T, keys string) {
		viewOf().after(keys)
		viewOf(profiletest.Shop()).after(keys)
	})
}
