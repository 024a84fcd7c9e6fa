package php

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/fpstack/fpstack/internal/core/coretest"
	"github.com/fpstack/fpstack/internal/lang/langtest"
	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/internal/testprog"
)

// A traceEntry is one of debug_backtrace: a function, and the place from which it was called.
type traceEntry struct {
	Class, Function, File string
	Line                  int
}

// backtraces is what parked.php prints.
type backtraces struct {
	Thread, Fiber []traceEntry
	Line          int // of the wait
}

func asPrinted(trace []traceEntry) (lines []string) {
	for _, e := range trace {
		if class, _, _ := strings.Cut(e.Class, "\x00"); class != "" {
			e.Function = class + "::" + e.Function
		}
		lines = append(lines, fmt.Sprintf("%s from %s:%d", e.Function, e.File, e.Line))
	}
	return lines
}

func scriptFrames(frames []stack.Frame) (found []stack.Frame) {
	for _, f := range frames {
		if f.Lang == stack.PHP {
			found = append(found, f)
		}
	}
	return found
}

func inPHPsTerms(frames []stack.Frame) (lines []string) {
	for i, f := range frames {
		var caller stack.Frame
		if i+1 < len(frames) {
			caller = frames[i+1]
		}
		if f.Function != "{main}" {
			lines = append(lines, fmt.Sprintf("%s from %s:%d", f.Function, caller.File, caller.Line))
		}
	}
	return lines
}

func checkParked(t *testing.T, p stack.Process, want backtraces) {
	t.Helper()
	frames := scriptFrames(p.Threads[0].Frames)
	if len(frames) < 2 || frames[0].Function != "fgets" || frames[1].Line != want.Line || p.Threads[0].End != stack.Root {
		t.Fatalf("got %+v", p.Threads[0])
	}
	if diff := cmp.Diff(asPrinted(want.Thread), inPHPsTerms(frames[1:])); diff != "" {
		t.Errorf("the thread differs (-PHP +ours):\n%s", diff)
	}
	if len(p.Tasks) != 1 || p.Tasks[0].Kind != stack.KindFiber {
		t.Fatalf("got the tasks %+v", p.Tasks)
	}
	if diff := cmp.Diff(asPrinted(want.Fiber), inPHPsTerms(p.Tasks[0].Frames)); diff != "" {
		t.Errorf("the fiber differs (-PHP +ours):\n%s", diff)
	}
	if len(p.Warnings) > 0 && p.Core == "" {
		t.Errorf("got %q", p.Warnings)
	}
}

func (b installed) startParked(t *testing.T) (*testprog.Program, backtraces) {
	p := testprog.Spawn(t, b.command(t, "parked.php"))
	var want backtraces
	if err := json.Unmarshal([]byte(p.Line()), &want); err != nil {
		t.Fatal(err)
	}
	p.Expect("ready")
	p.AwaitBlocked(1)
	return p, want
}

func TestDumpsAgreeWithDebugBacktrace(t *testing.T) {
	eachMode(t, func(t *testing.T, b installed) {
		p, want := b.startParked(t)
		checkParked(t, testprog.Dump(t, p.PID), want)
	})
}

func TestCoresAgreeWithDebugBacktrace(t *testing.T) {
	eachBuild(t, func(t *testing.T, b installed) {
		p, want := b.startParked(t)
		checkParked(t, testprog.Dump(t, coretest.Gcore(t, p)), want)
	})
}

func TestDeepStacksAreWholeUpToTheLimit(t *testing.T) {
	eachBuild(t, func(t *testing.T, b installed) {
		for depth, want := range map[int]int{5000: 5003, 70000: maxFrames + 1} {
			p := testprog.Spawn(t, b.command(t, "busy.php", "deep", fmt.Sprint(depth)))
			p.Expect("ready")
			p.AwaitBlocked(1)
			dump := testprog.Dump(t, p.PID)
			frames := scriptFrames(dump.Threads[0].Frames)
			if cut := depth > maxFrames; len(frames) != want || cut != (frames[want-1].Function == "") || cut != (len(dump.Warnings) > 0) {
				t.Errorf("at depth %d, got %d frames and %q", depth, len(frames), dump.Warnings)
			}
		}
	})
}

func TestCrashReportsAndProbesHavePHPFrames(t *testing.T) {
	eachBuild(t, func(t *testing.T, b installed) {
		run := func(mode string, words ...any) string {
			for _, word := range b.command(t, "busy.php", mode).Args {
				words = append(words, word)
			}
			return testprog.Fpstack(t, words...).Stderr
		}
		if got := run("crash", "record", "--"); !regexp.MustCompile(`(?s)CRASH.* fail +busy\.php:\d+`).MatchString(got) {
			t.Errorf("the crash report is:\n%s", got)
		}
		if got := run("probed", "trace", "libc.so.6:clock_nanosleep", "--"); !regexp.MustCompile(`busy\.php +probed\n.* usleep\n`).MatchString(got) {
			t.Errorf("the trace is:\n%s", got)
		}
	})
}

func TestArgumentsAndLocals(t *testing.T) {
	const want = `\$amount=-7 \$note="a \\"b\\"\\n" \$rest=array\(2\) \| \$order=object\(Order\)#1 \$rate=0.25 \$nothing=null \$done=true ` +
		`\$long="x{80}…" \$input=resource\(1\) `
	eachBuild(t, func(t *testing.T, b installed) {
		p := testprog.Spawn(t, b.command(t, "values.php"))
		p.Expect("ready")
		p.AwaitBlocked(1)
		langtest.CheckValues(t, testprog.Dump(t, p.PID, "--args", "--locals"), "pay", want)
	})
}
