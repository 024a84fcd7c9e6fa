package report

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/fpstack/fpstack/internal/report/profiletest"
	"github.com/fpstack/fpstack/internal/stack"
)

func wantIn(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("no %q in:\n%s", part, text)
		}
	}
}

func TestShorteningKeepsTheProgramsOwnFrames(t *testing.T) {
	runtime := func(name string, calls int) (frames string) {
		for i := range calls {
			frames += fmt.Sprintf("%s%d@/usr/bin/node!;", name, i)
		}
		return frames
	}
	own := "handler@/srv/server.js:12;validate@/srv/check.js:3;"
	got := written(t, made(
		runtime("loop", 29)+own+runtime("exec", 12)+"match@/usr/bin/node! 60",
		runtime("timer", 20)+own+runtime("exec", 9)+"match@/usr/bin/node! 30",
		runtime("gc", 15)+"sweep@/usr/bin/node! 10"), Options{})
	wantIn(t, got, "match ← validate (check.js:3)\n", `
 100.00%    0.00%             ⋮ 15 to 29 calls in libraries
  90.00%    0.00%  server.js  ├─ handler
  90.00%    0.00%  check.js   │  validate
  90.00%    0.00%  node       │  exec0
  90.00%    0.00%             │  ⋮ 8 to 11 calls in libraries
  90.00%   90.00%  node       │  match
  10.00%   10.00%  node       └─ sweep
`)
}

func TestFocusAndIgnore(t *testing.T) {
	for want, patterns := range map[string][2]string{
		"main;serve;parse 15, main;serve;parse;hash 30, main;serve;parse;parse;parse 5": {"^parse$", ""},
		"main;serve;parse 15, main;serve;parse;parse;parse 5":                           {"parse", `hash\.h`},
		"main;render 12": {"", "libc|serve"},
		"":               {"nothing", ""},
	} {
		var o Options
		for i, flag := range []**regexp.Regexp{&o.Filter.Focus, &o.Filter.Ignore} {
			if patterns[i] != "" {
				*flag = regexp.MustCompile(patterns[i])
			}
		}
		if got := foldedLines(t, profiletest.Shop(), o); got != want {
			t.Errorf("%q: got %q, want %q", patterns, got, want)
		}
		for _, o.Format = range formats {
			written(t, profiletest.Shop(), o)
			written(t, profiletest.Waiting(), o)
		}
	}
	// As in pprof, shares stay those of the whole.
	o := Options{Filter: Filter{Focus: regexp.MustCompile("render")}}
	wantIn(t, written(t, profiletest.Shop(), o), "1 s of CPU time", "12.00%   12.00%  helper   page.py  render\n", "--focus render keeps 12.00% of the profile\n")
	o.Format = Speedscope
	wantIn(t, written(t, profiletest.Shop(), o), `"weights":[880000000,120000000]`)
}

func TestAWallProfileOpensWithHowTheTimeDivides(t *testing.T) {
	p := profiletest.Shop()
	p.Mode = "wall"
	for i, state := range []string{"", stack.Runnable, "sleeping in futex", "sleeping in epoll_wait", "sleeping in clock_nanosleep", "disk sleep", "sleeping in wait4"} {
		p.Samples[i].State = state
	}
	p.Incidents = []stack.Incident{{Time: p.Start, Length: 2 * time.Second, Kind: "stall", Summary: "worker in flush"}}
	wantIn(t, written(t, p, Options{}), `over 1 s

How the threads spent it
  30.00%   300 ms  running
  15.00%   150 ms  waiting for a CPU
   5.00%    50 ms  locks and conditions
  13.00%   130 ms  I/O
  25.00%   250 ms  sleep
  12.00%   120 ms  other waits
`, ", for 2 s: stall: worker in flush\n")
}

func TestListShowsSourceThatHasNotChanged(t *testing.T) {
	root := t.TempDir()
	p := made("main@/app!/a.c:2;operator*@/app!/a.c:12 6", "main@/app!/a.c:2 1", "main@/app!/a.c:11 3", "operator@/app!/a.c:1 10")
	p.Start = time.Now()
	age := func(name string, hours time.Duration) {
		if err := os.Chtimes(filepath.Join(root, name), time.Time{}, p.Start.Add(-hours*time.Hour)); err != nil {
			t.Fatal(err)
		}
	}
	list := func(name string) string { return written(t, p, Options{List: name, Sysroot: root}) }
	wantIn(t, list("main"), "/a.c is not shown: there is no such file", "35.00%    5.00%      2\n")
	put(t, root, "a.c", "one\n\ttwo\x1b\n3\n4\n5\n6\n7\n8\n9\n10\neleven\ntwelve\n")
	put(t, root, "app", "")
	age("a.c", 3)
	age("app", 2)
	wantIn(t, list("main"), `
main: 50.00%, and 20.00% in itself
/a.c
Children     Self   Line
                       1  one
  35.00%    5.00%      2      two\x1b
                       3  3
                       4  4
                       5  5
                       ⋮
                       8  8
`, "  15.00%   15.00%     11  eleven\n")
	if got := list("operator*"); !strings.Contains(got, "30.00%     12  twelve") || strings.Contains(got, "operator:") {
		t.Error(got)
	}
	wantIn(t, list("^op"), "operator*: 30.00%", "operator: 50.00%")
	wantIn(t, list("none"), `No sample is in a function that matches "none"`)
	for hours, why := range map[time.Duration]string{1: "it is newer than app", -1: "it has changed since the recording"} {
		age("a.c", hours)
		if got := list("main"); !strings.Contains(got, why) || strings.Contains(got, "eleven") {
			t.Error(got)
		}
	}
}
