package diagnose_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/internal/testprog"
)

// A crashCase has patterns for a crash, and for the functions of the thread that took it.
type crashCase struct {
	scene, crash, functions string
	onlyOn                  string // an architecture
}

const (
	null     = `null pointer dereference\|0x8\|null plus 8\|`
	overflow = `stack overflow\|0x\w+\|the stack guard, just below this thread's stack of `
)

var crashes = []crashCase{
	{scene: "null", crash: `SIGSEGV\|SEGV_MAPERR\|\|` + null, functions: `^poke null .*main`},
	{scene: "thread-null", crash: `SIGSEGV\|SEGV_MAPERR\|\|` + null, functions: `^poke null perform`},
	{scene: "null-call", crash: `SIGSEGV\|SEGV_MAPERR\|\|call through a null pointer\|0x0\|null\|`, functions: ` call null_call `},
	{scene: "read-only", crash: `SIGSEGV\|SEGV_ACCERR\|\|write to read-only memory\|0x\w+\|motto in /.*/crash, mapped read-only \(r-.p\)\|`},
	{scene: "protected", crash: `SIGSEGV\|SEGV_ACCERR\|\|access to protected memory\|0x\w+\|anonymous memory at 0x\w+, mapped with no access \(---p\)\|`},
	{scene: "not-code", crash: `SIGSEGV\|SEGV_ACCERR\|\|jump to memory that is not executable\|0x\w+\|anonymous .*\|`},
	{scene: "wild", crash: `SIGSEGV\|SEGV_MAPERR\|\|access to unmapped memory\|0x12345000\|unmapped, and far from any mapping\|`},
	{scene: "wild-call", crash: `SIGSEGV\|SEGV_MAPERR\|\|jump to unmapped memory\|0x12345000\|.*`, functions: ` call wild_call `},
	{scene: "past-file", crash: `SIGBUS\|BUS_ADRERR\|\|missing page of a mapped file\|0x\w+\|.*/memfd:empty.*\|`},
	{scene: "trap", crash: `SIGILL\|ILL_ILLOPN\|\|illegal instruction\|<nil>\|\|`, functions: `^trap`, onlyOn: "amd64"},
	{scene: "breakpoint", crash: `SIGTRAP\|SI_KERNEL\|\|trap instruction\|<nil>\|\|`, functions: `^breakpoint`, onlyOn: "amd64"},
	{scene: "divide", crash: `SIGFPE\|FPE_INTDIV\|\|integer division error\|<nil>\|.*\|`, functions: `^divide`, onlyOn: "amd64"},
	{scene: "abort", crash: `SIGABRT\|SI_TKILL\|\|abort\|<nil>\|\|`},
	{scene: "assert", crash: "SIGABRT\\|SI_TKILL\\|\\|failed assertion\\|<nil>\\|\\|.*Assertion `zero == 42' failed.", functions: ` failed_assert `},
	{scene: "double-free", crash: `SIGABRT\|SI_TKILL\|\|abort\|<nil>\|\|free\(\): double free.*`, functions: ` double_free `},
	{scene: "raised", crash: `SIGSEGV\|SI_TKILL\|\|\|<nil>\|raised by the process itself\|`},
	{scene: "overflow", crash: `SIGSEGV\|SEGV_MAPERR\|\|` + overflow + `.*`, functions: `ping pong ping overflow .*main`},
	{scene: "thread-overflow", crash: `SIGSEGV\|SEGV_\w+\|\|` + overflow + `.*`, functions: `ping pong ping overflow perform`},
	{scene: "huge-frame", crash: `SIGSEGV\|SEGV_MAPERR\|\|stack overflow\|0x\w+\|6\d.* MiB below this thread's stack .*`, functions: `huge_frame`},
	{scene: "handler-overflow", crash: `SIGSEGV\|\w+\|\|stack overflow\|.*`, functions: `ping overflow handler_overflow`},
	{scene: "reraised", crash: `SIGSEGV\|SI_TKILL\|SIGSEGV\|` + null, functions: ` raise_again .* poke reraised `, onlyOn: "amd64"},
	{scene: "aborted", crash: `SIGABRT\|SI_TKILL\|SIGSEGV\|` + overflow + `.*`, functions: ` give_up .* overflow aborted`, onlyOn: "amd64"},
	{scene: "alarmed", crash: `SIGABRT\|SI_TKILL\|\|abort\|<nil>\|\|`, functions: ` give_up .* alarmed`},
}

func (c crashCase) check(t *testing.T, p stack.Process) {
	t.Helper()
	if p.Crash == nil {
		t.Fatalf("no crash in %+v", p)
	}
	got := fmt.Sprintf("%s|%s|%s|%s|%v|%s|%s", p.Crash.Signal, p.Crash.Code, p.Crash.Handled, p.Crash.Cause, p.Crash.Address, p.Crash.Detail, p.Crash.Message)
	thread := p.Threads[slices.IndexFunc(p.Threads, func(t stack.Thread) bool { return t.TID == p.Crash.TID })]
	functions := testprog.Functions(thread.Frames)
	if !regexp.MustCompile("^"+c.crash+"$").MatchString(got) || !regexp.MustCompile(c.functions).MatchString(functions) {
		t.Errorf("got  %s in %.300s (%s %s) %q\nwant %s in %s", got, functions, thread.End, thread.EndDetail, p.Warnings, c.crash, c.functions)
	}
}

// launch runs a command under fpstack, with cores allowed and a stack small enough to overflow
// quickly. It returns what was printed, what was reported, and the directory that they ran in.
func launch(t *testing.T, args ...string) (result testprog.Result, reports []stack.Process, dir string) {
	t.Helper()
	shell := []string{"-c", `ulimit -c unlimited; ulimit -s 512; exec "$@"`, "sh", testprog.Binary(t), "record", "--dump-output", "report.json"}
	cmd := testprog.Command("/bin/sh", append(shell, args...)...)
	cmd.Dir = testprog.TempDir(t)
	result = testprog.Run(t, cmd)
	var dump stack.Dump
	if text, err := os.ReadFile(cmd.Dir + "/report.json"); err == nil {
		if err := json.Unmarshal(text, &dump); err != nil {
			t.Fatalf("%v in %s", err, text)
		}
	}
	return result, dump.Processes, cmd.Dir
}

// needResumeFlag is for a fault that has been handled, which on x86 only that flag tells from one that is long over.
func needResumeFlag(t *testing.T) {
	t.Helper()
	if testprog.Run(t, testprog.Command(testprog.C(t, "explain/resume.c"))).Status != 0 {
		testprog.Missing(t, "this emulated processor does not set the resume flag at a fault")
	}
}

// TestEveryKindOfCrash also shows that the program dies as it would have: its core tells the same story.
// Sampling is fast, since a stop that lands while the core is being written cuts it short.
func TestEveryKindOfCrash(t *testing.T) {
	testprog.Slow(t)
	t.Parallel()
	pattern, _ := os.ReadFile("/proc/sys/kernel/core_pattern")
	for _, c := range crashes {
		if c.onlyOn != "" && c.onlyOn != runtime.GOARCH {
			continue
		}
		t.Run(c.scene, func(t *testing.T) {
			t.Parallel()
			if c.onlyOn == "amd64" && strings.Contains(c.crash, `SI_TKILL\|SIGSEGV`) {
				needResumeFlag(t)
			}
			result, reports, dir := launch(t, "--no-lines", "-F", "999", "--", glibc(t, "crash"), c.scene)
			if len(reports) != 1 || len(reports[0].Threads) < 4 {
				t.Fatalf("reported %+v\n%+v", reports, result)
			}
			c.check(t, reports[0])
			if result.Status != 128+reports[0].Crash.Number {
				t.Errorf("status %d", result.Status)
			}
			expectText(t, result.Stderr, `\nCRASH: .*`+reports[0].Crash.Signal)
			if strings.HasPrefix(string(pattern), "core") {
				cores, _ := filepath.Glob(dir + "/core*")
				if len(cores) != 1 {
					t.Fatalf("cores: %v", cores)
				}
				c.check(t, testprog.Dump(t, "--no-lines", cores[0]))
			}
		})
	}
}

func TestUncaughtException(t *testing.T) {
	t.Parallel()
	_, reports, _ := launch(t, "--no-lines", "--", cxx(t), "throw")
	crashCase{crash: `SIGABRT\|SI_TKILL\|\|uncaught C\+\+ exception\|<nil>\|\|`, functions: `__cxa_throw main`}.check(t, reports[0])
}

func TestOverflowIsFoldedWithItsOrigin(t *testing.T) {
	t.Parallel()
	result, _, _ := launch(t, "--", glibc(t, "crash"), "thread-overflow")
	expectText(t, result.Stderr, `CRASH: stack overflow, SIGSEGV .*\n  in thread \d+ \(victim\), at p[io]ng crash.c:\d+\n`,
		`recursion: the cycle #\d to #\d comes [\d,]+ times.*\n(.*\n)?  #\d+ +overflow +crash.c:\d+\n`, `\n3 threads \(idle; `)
	if strings.Contains(result.Stderr, "ptrace_stop") {
		t.Errorf("our own stop shows:\n%s", result.Stderr)
	}
}

func TestCrashOfAChild(t *testing.T) {
	t.Parallel()
	result, reports, _ := launch(t, "--no-lines", "--", glibc(t, "crash"), "child-null")
	if result.Status != 0 || result.Stdout != "child died of 11\n" || len(reports) != 1 || reports[0].Name != "victim" {
		t.Fatalf("reported %+v\n%+v", reports, result)
	}
	crashCase{crash: `SIGSEGV\|SEGV_MAPERR\|\|` + null, functions: `^poke child_null`}.check(t, reports[0])
}

func TestHandledSignalIsNoCrash(t *testing.T) {
	t.Parallel()
	for name, command := range map[string]func(*testing.T) []string{
		"C":  func(t *testing.T) []string { return []string{glibc(t, "crash"), "handled"} },
		"Go": func(t *testing.T) []string { return []string{testprog.Go(t, "./testdata/explain/recovers")} },
		// On x86-64 the JVM takes a SIGSEGV as it starts, to see which registers the kernel saves.
		"JVM": func(t *testing.T) []string { return []string{testprog.Need(t, "java"), "--version"} },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			result, reports, _ := launch(t, append([]string{"--no-lines", "--"}, command(t)...)...)
			if result.Status != 0 || result.Stdout == "" || len(reports) > 0 || strings.Contains(result.Stderr, "CRASH") {
				t.Errorf("reported %+v\n%+v", reports, result)
			}
		})
	}
}

func TestDumpAfterExplainsTheWholeTree(t *testing.T) {
	t.Parallel()
	// On a loaded machine the program may need longer to get stuck.
	for wait := 200 * time.Millisecond; ; wait *= 3 {
		result, reports, _ := launch(t, "--no-lines", "--dump-after", wait.String(), "--kill", "--", "sh", "-c", `"$0" bank | cat`, glibc(t, "hang"))
		got := story(reports)
		want := slices.Concat(bank[:2], []string{"cat: read on fd 0 (pipe), from process <hang>"}, bank[2:6], []string{"sh: waiting for any of 2 children"}, bank[6:])
		if slices.Equal(got, want) {
			if expectText(t, result.Stderr, `3 processes\n\nDEADLOCK of 2 threads`); result.Status != 128+9 {
				t.Errorf("status %d", result.Status)
			}
			return
		}
		if wait > 10*time.Second {
			t.Fatalf("got  %q\nwant %q", got, want)
		}
	}
}
