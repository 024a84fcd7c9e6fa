package engine_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/fpstack/fpstack/internal/testprog"
)

func TestMistakesAreExplained(t *testing.T) {
	t.Parallel()
	b := build{}
	p, subject := b.start(t), b.subject(t)
	for _, c := range []struct {
		args   []any
		status int
		want   string
	}{
		{[]any{"mallco", "-p", p.PID}, 1, "nothing matches mallco; did you mean malloc"},
		{[]any{"site_ad", "--", subject, "calls"}, 125, "did you mean site_add"},
		{[]any{"alias:site_add", "--", subject, "state"}, 125, "the executable is subject"},
		{[]any{"typed", "-p", p.PID}, 1, "did you mean usdt:subject:typed"},
		{[]any{"mark:bar", "-p", p.PID}, 1, "did you mean mark:bare"},
		{[]any{"syscall:mprotec", "-p", p.PID}, 1, "did you mean syscall:mprotect"},
		{[]any{"usdt:subject:typed arg6", "-p", p.PID}, 1, "no arg6, only 5"},
		{[]any{"libc:0x10", "-p", p.PID}, 1, "the code is at"},
		{[]any{"malloc", "--sum", "size", "-p", p.PID}, 2, "'malloc size=arg1:u64'"},
		{[]any{"malloc", "--filter", "size > 1", "-p", p.PID}, 2, "which is no argument"},
		{[]any{"malloc"}, 2, "no target"},
		{[]any{"malloc", "-c", "/no/such/file"}, 127, "no such file"},
		{[]any{"--list", "/etc/passwd"}, 1, "not an ELF file"},
	} {
		if r := testprog.Fpstack(t, append([]any{"trace"}, c.args...)...); r.Status != c.status || !strings.Contains(r.Stderr, c.want) {
			t.Errorf("%v: want status %d and %q, got %+v", c.args, c.status, c.want, r)
		}
	}
}

func TestList(t *testing.T) {
	t.Parallel()
	b := build{}
	for _, c := range []struct {
		args []any
		want string
	}{
		{[]any{b.subject(t)}, `(?s)\nmark:bare\n.*\npick +ifunc\n.*\nsite_add\n.*\nusdt:subject:typed +arg1:s16 arg2:u32 `},
		{[]any{"*_add", b.subject(t)}, `^site_add\n$`},
		{[]any{"libc:malloc", "-p", b.start(t).PID}, `^malloc +libc.so.6\n$`},
		{[]any{"syscall:mprot*", b.subject(t)}, `^syscall:mprotect\n$`},
	} {
		if r := testprog.Fpstack(t, append([]any{"trace", "--list"}, c.args...)...); !regexp.MustCompile(c.want).MatchString(r.Stdout) {
			t.Errorf("%v: want %s, got %+v", c.args, c.want, r)
		}
	}
}

func TestAnAddress(t *testing.T) {
	t.Parallel()
	b := build{}
	s, _, _ := symbol(t, b.subject(t), "site_global")
	b.launch(t, "calls", fmt.Sprintf("subject:%#x", s.Value)).want(t, map[string]int{"site_frame;site_global": calls})
	if r := testprog.Fpstack(t, "trace", "site_global+1", "--", b.subject(t), "calls"); !strings.Contains(r.Stderr, "inside an instruction") {
		t.Errorf("%+v", r)
	}
	// With no symbol, the function's start comes from its unwind table.
	stripped := filepath.Join(testprog.TempDir(t), "stripped")
	testprog.Must(t, exec.Command(testprog.Need(t, "strip"), "-o", stripped, b.subject(t)))
	if r := testprog.Fpstack(t, "trace", fmt.Sprintf("%#x", s.Value+1), "--", stripped, "calls"); !strings.Contains(r.Stderr, "the next one starts") {
		t.Errorf("%+v", r)
	}
}

func TestEventsAsText(t *testing.T) {
	t.Parallel()
	r := testprog.Fpstack(t, "trace", "--events", "arguments text=arg2:string", "mark:bare", "--", build{}.subject(t), "args", "markers")
	const want = `(?s)^\d\.\d{6} subject \d+/\d+ arguments text="two\\x1b\[0m"\n  #0 arguments  subject.c:\d+\n  #1 args  .* mark:bare\n  #0 markers  subject.c:(\d+)\n`
	match := regexp.MustCompile(want).FindStringSubmatch(r.Stderr)
	source, _ := os.ReadFile(testprog.Path("testdata/trace/subject.c"))
	before, _, _ := strings.Cut(string(source), "MARK(bare)")
	if match == nil || match[1] != fmt.Sprint(1+strings.Count(before, "\n")) {
		t.Errorf("%+v", r)
	}
}

func TestAReaderThatLeavesEndsTheTrace(t *testing.T) {
	t.Parallel()
	p := build{}.start(t, "spin")
	before := code(t, p.PID)
	r := testprog.Run(t, testprog.Command("/bin/sh", "-c", `"$0" trace --events --no-lines 'site_*' -p "$1" | head -n 1`, testprog.Binary(t), fmt.Sprint(p.PID)))
	if !strings.Contains(r.Stdout, "site_") || code(t, p.PID) != before {
		t.Errorf("%+v", r)
	}
}

func TestASecondTraceNamesTheFirst(t *testing.T) {
	t.Parallel()
	p := build{}.start(t)
	defer attach(t, p.PID, "site_add").end()
	if r := testprog.Fpstack(t, "trace", "site_add", "-p", p.PID); r.Status != 1 || !strings.Contains(r.Stderr, "trace-helper (pid") {
		t.Errorf("%+v", r)
	}
}
