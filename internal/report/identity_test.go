package report

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/fpstack/fpstack/internal/stack"
)

// made builds a profile from lines such as "main@app!/src/a.c;get@/srv/views.py:12#10 3". After a
// function's name come its module and file, or only a script's file; then its line and its first line.
func made(lines ...string) *stack.Profile {
	p := &stack.Profile{Metrics: []stack.Metric{{Name: "samples", Unit: "count"}}}
	for _, line := range lines {
		names, count, _ := strings.Cut(line, " ")
		value, _ := strconv.ParseInt(count, 10, 64)
		s := stack.Sample{End: stack.Root, Values: []int64{value}}
		for text := range strings.SplitSeq(names, ";") {
			var f stack.Frame
			text, start, _ := strings.Cut(text, "#")
			f.Function, f.File, _ = strings.Cut(text, "@")
			file, number, _ := strings.Cut(f.File, ":")
			f.File, f.Lang = file, stack.Python
			f.Line, _ = strconv.Atoi(number)
			f.StartLine, _ = strconv.Atoi(start)
			l := &stack.Location{}
			if module, file, compiled := strings.Cut(f.File, "!"); compiled {
				f.Module, f.File, f.Lang, f.Start, f.StartLine = module, file, stack.Native, stack.Hex(f.StartLine), 0
				l.Module = &stack.Module{Path: module}
			}
			l.Frames = []stack.Frame{f}
			s.Stack = slices.Insert(s.Stack, 0, l)
		}
		p.Samples = append(p.Samples, s)
	}
	return p
}

func reread(t *testing.T, p *stack.Profile, format Format) *stack.Profile {
	t.Helper()
	back, err := ReadProfile(strings.NewReader(written(t, p, Options{Format: format})))
	if err != nil {
		t.Fatal(err)
	}
	return back
}

func foldedLines(t *testing.T, p *stack.Profile, o Options) string {
	t.Helper()
	o.Format = Folded
	return strings.ReplaceAll(strings.TrimSpace(written(t, p, o)), "\n", ", ")
}

func TestEqualNamesAreToldApart(t *testing.T) {
	for want, p := range map[string]*stack.Profile{
		"get (billing/views.py) 2, get (orders/views.py) 1, put 4": made("get@/srv/orders/views.py 1", "get@/srv/billing/views.py 2", "put@/srv/billing/views.py 4"),
		"work (a.c) 1, work (b.c) 2":                               made("work@/app!/src/a.c 1", "work@/app!/src/b.c 2"),
		"work (app+0x10) 5, work (app+0x20) 2":                     made("work@/app!#16 1", "work@/app!#32 2", "work@/app!#16 4"),
		"init (liba.so) 1, init (libb.so) 2":                       made("init@/x/liba.so! 1", "init@/x/libb.so! 2"),
		"f (a.js:3) 5, f (a.js:9) 2":                               made("f@/a.js:4#3 1", "f@/a.js:9#9 2", "f@/a.js:5#3 4"),
		"f (a/index.js) 1, f (b.js) 2":                             made("f@/x/a/index.js 1", "f@/x/b.js 2"),
		"f (/a.py) 2, f (x/a.py) 1":                                made("f@/x/a.py 1", "f@/a.py 2"),
		// The program's own function is not renamed for a library's sake.
		"<module> 1, <module> (re/__init__.py) 2": made("<module>@/job.py 1", "<module>@/usr/lib/python3.11/re/__init__.py 2"),
		"_start 3, _start (ld.so.2) 4":            made("_start@/bin/a! 1", "_start@/bin/b! 2", "_start@/lib/ld.so.2! 4"),
		"main (python3);main 1":                   made("main@/usr/bin/python3!;main@/job.py 1"),
		// One function has lines in several files, or in none.
		"eval 15": made("eval@/app!/src/ceval.c 1", "eval@/app!/src/cases.c.h 2", "eval@/app!/src/more.h 4", "eval@/app!#16 8"),
		"g 3":     made("g@/a.js:4#3 1", "g@/a.js 2"),
	} {
		for _, p := range []*stack.Profile{p, reread(t, p, Pprof), reread(t, p, Folded)} {
			if got := foldedLines(t, p, Options{}); got != want {
				t.Errorf("got %q, want %q", got, want)
			}
		}
	}
	views := made("get@/srv/orders/views.py:7 1", "get@/srv/billing/views.py:7 3")
	if got, want := foldedLines(t, views, Options{Lines: true}), "get (billing/views.py:7) 3, get (orders/views.py:7) 1"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	if got := written(t, views, Options{}); !strings.Contains(got, "75.00%  billing/views.py  get\n") {
		t.Error(got)
	}
}

func TestAComparisonMatchesFunctionsAndNotNames(t *testing.T) {
	views := made("get@/v2/orders/views.py#1 1", "get@/v2/billing/views.py#1 2")
	classes := made("Fast.run@/job.py#2 1", "Slow.run@/job.py#6 2", "Slow.stop@/job.py#9 4")
	for _, c := range []struct {
		why       string
		base, now *stack.Profile
		want      string
	}{
		{"equal names", made("process@/reader.py 10", "process@/writer.py 90"), made("process@/reader.py 73", "process@/writer.py 22"),
			"process (reader.py) 10 73, process (writer.py) 90 22"},
		{"static functions", made("f@/app!/a.c 1", "f@/app!/b.c 2"), made("f@/app!/b.c 4"), "f (a.c) 1 0, f (b.c) 2 4"},
		{"another directory", made("get@/v1/orders/views.py#3 4", "get@/v1/billing/views.py#1 8"), views,
			"get (billing/views.py) 8 2, get (orders/views.py) 4 1"},
		{"each in one run", made("main@/s/main.py;f@/s/a/v.py 1"), made("main@/s/main.py;f@/s/b/v.py 2"), "main;f (a/v.py) 1 0, main;f (b/v.py) 0 2"},
		{"renamed program", made("f@/app-old!/old.c 1", "g@/old.py 4"), made("f@/app-new!/new.c 2", "g@/new.py 8"), "f 1 2, g 4 8"},
		{"no debug information", made("f@/app!#16 1"), made("f@/app!/a.c 2"), "f 1 2"},
		{"lines moved", made("f@/a.js#3 1", "f@/a.js#9 2"), made("f@/a.js#5 4", "f@/a.js#11 8"), "f (a.js:11) 2 8, f (a.js:5) 1 4"},
		{"the first release's names", made("run@/job.py 8", "stop@/job.py 16"), classes, "Slow.stop 16 4, run 8 3"},
		{"no script in the base", made("main@/app! 8"), classes, "Fast.run 0 1, Slow.run 0 2, Slow.stop 0 4, main 8 0"},
		{"the first release's as the newer", classes, made("run@/job.py 8", "stop@/job.py 16"), "Slow.stop 4 16, run 3 8"},
		{"the first release's folded", reread(t, made("run@/job.py 8", "stop@/job.py 16"), Folded), classes, "Slow.stop 16 4, run 8 3"},
		{"folded of both releases", reread(t, made("run@/job.py 8"), Folded), reread(t, classes, Folded), "Slow.stop 0 4, run 8 3"},
		{"folded without files", reread(t, made("get@/views.py 8"), Folded), views, "get 8 3"},
		{"folded with files", reread(t, views, Folded), views, "get (billing/views.py) 2 2, get (orders/views.py) 1 1"},
		{"folded with more files", reread(t, views, Folded), made("get@/v3/orders/views.py 4"), "get 1 4, get (billing/views.py) 2 0"},
	} {
		both, err := Compare(c.now, c.base, false)
		if err != nil {
			t.Fatal(err)
		}
		for _, p := range []*stack.Profile{both, reread(t, both, Pprof)} {
			if got := foldedLines(t, p, Options{}); got != c.want {
				t.Errorf("%s: got %q, want %q", c.why, got, c.want)
			}
		}
	}
}

func TestAProcessThatChangesItsTitleIsOneTree(t *testing.T) {
	p := made("main@/bin/sh!;read@/lib/libc.so.6! 1", "main@/srv/db!;start@/srv/db! 2", "main@/srv/db!;serve@/srv/db! 4", "main@/srv/db!;start@/srv/db! 8")
	for i, title := range []string{"sh", "db", "db: writer", "db"} {
		p.Samples[i].Task = &stack.Task{PID: 7 + i/3, TID: 7 + i/3, Command: title, Thread: title}
	}
	// What it ran before exec stays apart, and so does another process.
	want := fmt.Sprintf("db (pid 8);db (tid 8);main;start 8, %[1]s;serve 4, %[1]s;start 2, sh (pid 7);sh (tid 7);main;read 1", "db: writer (pid 7);db: writer (tid 7);main")
	if got := foldedLines(t, p, Options{Processes: true, Threads: true}); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	p.Samples = p.Samples[1:3]
	if got := written(t, p, Options{}); strings.Count(got, " main\n") != 1 {
		t.Error(got)
	}
}

func TestAThreadThatIsNamedLateIsOneThread(t *testing.T) {
	p := made("start 1", "work 2", "job 4", "other 8")
	for i, name := range []string{"app", "worker", "job-7", "app"} {
		p.Samples[i].Task = &stack.Task{PID: 7, TID: 8 + i/3, Command: "app", Thread: name}
	}
	// A later name may say what it works on, and stays apart.
	const want = "app (tid 9);other 8, job-7 (tid 8);job 4, worker (tid 8);start 1, worker (tid 8);work 2"
	if got := foldedLines(t, p, Options{Threads: true}); got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
