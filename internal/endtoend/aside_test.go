package endtoend_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/fpstack/fpstack/internal/testprog"
)

// sameAsAlone runs a command alone, under fpstack and under strace. Only the last, the control, may change what it does.
func sameAsAlone(t *testing.T, under []any, command ...string) testprog.Result {
	t.Helper()
	alone := succeed(t, testprog.Command(command[0], command[1:]...))
	same := func(r testprog.Result) bool { return r.Status == alone.Status && r.Stdout == alone.Stdout }
	cmd := testprog.FpstackCommand(t, append(under, "--no-lines", "--")...)
	cmd.Args = append(cmd.Args, command...)
	got := testprog.Run(t, cmd)
	if !same(got) {
		t.Errorf("alone %+v\nunder fpstack %+v", alone, got)
	}
	if same(testprog.Run(t, testprog.Command(testprog.Need(t, "strace"), append([]string{"-f", "-o", "/dev/null"}, command...)...))) {
		t.Errorf("the control did no harm to %v", command)
	}
	return got
}

// ways has a program as the command, and as a descendant of it.
func ways(program string) map[string][]string {
	return map[string][]string{
		"itself":    {program, "one"},
		"child":     {"/bin/sh", "-c", `"$0" one && "$0" two`, program},
		"by an env": {"/usr/bin/env", program, "one"},
	}
}

var (
	underRecord = []any{"record", "-F", 500}
	underTrace  = []any{"trace", "getenv"}
)

func TestPrivilegeIsKept(t *testing.T) {
	testprog.Slow(t)
	testprog.NeedRoot(t)
	program := testprog.C(t, "harm/euid.c")
	for name, script := range map[string]string{
		"set-uid":      `install -o 1 -m 4755 "$0" "$1"`,
		"set-gid":      `install -g 1 -m 2755 "$0" "$1"`,
		"capabilities": `install "$0" "$1" && ` + testprog.Need(t, "setcap") + ` cap_net_raw+p "$1"`,
		"unreadable":   `install -o 1 -m 4711 "$0" "$1"`,
	} {
		path := filepath.Join(testprog.TempDir(t), name)
		testprog.Must(t, exec.Command("/bin/sh", "-c", script, program, path))
		for way, command := range ways(path) {
			t.Run(name+" "+way, func(t *testing.T) {
				if name == "unreadable" && way != "itself" {
					got := testprog.Fpstack(t, "--no-lines", "--", "/usr/bin/env", path)
					expectIn(t, got.Stderr, "runs without its privilege", "--no-attach")
					return
				}
				expectIn(t, sameAsAlone(t, underRecord, command...).Stderr, "is set-uid or has capabilities")
			})
		}
		if name == "set-uid" {
			expectIn(t, sameAsAlone(t, underTrace, ways(path)["child"]...).Stderr, "is set-uid or has capabilities")
		}
	}
}

func TestLeakCheckPasses(t *testing.T) {
	testprog.Slow(t)
	for _, flags := range []string{"-fsanitize=address", "-fsanitize=leak", "-fsanitize=address -static-libasan"} {
		program := testprog.C(t, "harm/euid.c", strings.Fields(flags)...)
		for way, command := range ways(program) {
			if way == "by an env" {
				continue
			}
			t.Run(flags+" "+way, func(t *testing.T) {
				expectIn(t, sameAsAlone(t, underRecord, command...).Stderr, "has LeakSanitizer")
			})
		}
	}
	program := testprog.C(t, "harm/euid.c", "-fsanitize=leak")
	// By the wall clock, since a CPU profile may miss 40 ms of work on a busy machine.
	expectIn(t, sameAsAlone(t, []any{"record", "-F", 500, "--mode", "wall", "--format", "folded"}, program).Stderr, ";main;work")
	expectIn(t, sameAsAlone(t, []any{"trace", "geteuid"}, program).Stderr, "main")
	expectIn(t, sameAsAlone(t, []any{"trace", "syscall:geteuid"}, program).Stderr, "main")
}

func TestDebuggerCanAttach(t *testing.T) {
	testprog.Slow(t)
	strace := testprog.Need(t, "strace")
	sameAsAlone(t, underRecord, strace, "-o", "/dev/null", "echo", "ran")
	for _, under := range [][]any{underRecord, underTrace} {
		expectIn(t, sameAsAlone(t, under, "/bin/sh", "-c", strace+" -o /dev/null echo ran; exit $?").Stderr, "uses ptrace")
	}
	t.Run("to its parent", func(t *testing.T) {
		testprog.NeedNoYama(t)
		script := testprog.Need(t, "eu-stack") + ` -p $$ | grep -c '^#0'; exit $?`
		sameAsAlone(t, underRecord, "/bin/sh", "-c", script)
		sameAsAlone(t, underTrace, "/bin/sh", "-c", script)
	})
}

func TestOthersKeepTheirCrashReports(t *testing.T) {
	program := testprog.C(t, "harm/euid.c", "-fsanitize=leak")
	got := testprog.Fpstack(t, "--no-lines", "--", "/bin/sh", "-c", `"$0" && kill -SEGV $$`, program)
	if got.Status != 128+11 || !strings.Contains(got.Stdout, "euid") {
		t.Errorf("%+v", got)
	}
	expectIn(t, got.Stderr, "CRASH: SIGSEGV")
}

func TestProfileIsSavedWhenItsFileFails(t *testing.T) {
	dir, spare := testprog.TempDir(t), testprog.TempDir(t)
	for _, path := range []string{filepath.Join(dir, "out.folded"), "/dev/full"} {
		cmd := testprog.FpstackCommand(t, "--no-lines", "-F", 999, "--format", "folded", "-o", path, "--", "/bin/sh", "-c", `rm -rf "$1"; exec "$0"`, testprog.C(t, "harm/sampled.c"), dir)
		cmd.Env = append(cmd.Env, "TMPDIR="+spare)
		got := testprog.Run(t, cmd)
		where := regexp.MustCompile(`cannot write ` + path + `.* saved as (\S+)`).FindStringSubmatch(got.Stderr)
		if where == nil || got.Status != 125 {
			t.Fatalf("%+v", got)
		}
		profile, _ := os.ReadFile(where[1])
		expectIn(t, string(profile), "main;work")
	}
}

func TestDumpBesideARecording(t *testing.T) {
	testprog.Slow(t)
	p, _ := victim(t, testprog.C(t, "harm/counter.c"))
	testprog.Spawn(t, pinned(t, "record", "-p", p.PID, "-F", 20000, "--no-lines"))
	awaitStop(t, p.PID)
	for range 30 {
		if main := testprog.Dump(t, strconv.Itoa(p.PID), "--no-lines").Threads[0]; len(main.Frames) == 0 {
			t.Fatalf("%+v", main)
		}
	}
}

func expectIn(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("no %q in:\n%s", part, text)
		}
	}
}
