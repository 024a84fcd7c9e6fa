package engine_test

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"github.com/fpstack/fpstack/internal/procfs"
	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/internal/testprog"
	"github.com/fpstack/fpstack/vmem"
)

// These are facts of testdata/trace/subject.c.
const threads, calls = 4, 100

// A build is a way to compile the subject.
type build []string

func (b build) subject(t testing.TB) string {
	return testprog.C(t, "trace/subject.c", append([]string{"-w", "-ldl"}, b...)...)
}

func (b build) command(t testing.TB, cmd *exec.Cmd) *exec.Cmd {
	cmd.Env = append(cmd.Env, "PLUGIN="+testprog.C(t, "trace/plugin.c", append([]string{"-shared", "-fPIC"}, b...)...))
	return cmd
}

// eachBuild runs a test on each architecture that this machine runs.
func eachBuild(t *testing.T, test func(t *testing.T, b build)) {
	builds := map[string]build{runtime.GOARCH: nil}
	if runtime.GOARCH == "amd64" {
		builds["386"] = build{"-m32", "-idirafter", "/usr/include/x86_64-linux-gnu"} // where Debian has sys/sdt.h
	}
	for arch, b := range builds {
		t.Run(arch, func(t *testing.T) {
			t.Parallel()
			test(t, b)
		})
	}
}

// eachWay runs a test on those, with patches and with each kind of breakpoint.
func eachWay(t *testing.T, test func(t *testing.T, b build, breakpoints string)) {
	eachBuild(t, func(t *testing.T, b build) {
		for _, breakpoints := range []string{"auto", "always", "software"} {
			t.Run(breakpoints, func(t *testing.T) {
				t.Parallel()
				test(t, b, "--breakpoints="+breakpoints)
			})
		}
	})
}

// isPatched reports whether a flag gives the build probes that run inside it.
func (b build) isPatched(breakpoints string) bool {
	return runtime.GOARCH != "loong64" && strings.HasSuffix(breakpoints, "auto")
}

// share returns the cases to play in one way. A second architecture plays each with only one kind of breakpoint.
func share[T any](cases []T, b build, breakpoints string) []T {
	switch half := len(cases) / 2; {
	case b == nil || b.isPatched(breakpoints):
		return cases
	case strings.HasSuffix(breakpoints, "always"):
		return cases[:half]
	default:
		return cases[half:]
	}
}

// start starts the subject, which then waits to be told what to play.
func (b build) start(t *testing.T, plays ...string) *testprog.Program {
	p := testprog.Spawn(t, b.command(t, testprog.Command(b.subject(t))))
	p.Expect("ready")
	play(p, plays...)
	return p
}

// play returns what the subject printed.
func play(p *testprog.Program, plays ...string) (printed string) {
	for _, name := range plays {
		p.Send(name)
		for line := p.Line(); line != "done"; line = p.Line() {
			printed += line + "\n"
		}
	}
	return printed
}

// A result is what a trace gave.
type result struct {
	testprog.Result
	output string
}

func outputFlags(t testing.TB, args []any) (file string, all []any) {
	file = filepath.Join(testprog.TempDir(t), "out.folded")
	for _, arg := range args {
		if arg == "--events" {
			file += ".jsonl"
		}
	}
	return file, append([]any{"trace", "-o", file, "--no-lines"}, args...)
}

// launch traces the subject as it plays, which must go well.
func (b build) launch(t *testing.T, plays string, args ...any) result {
	t.Helper()
	return launch(t, b, b.subject(t)+" "+plays, args...)
}

func launch(t *testing.T, b build, command string, args ...any) result {
	t.Helper()
	file, args := outputFlags(t, append(args, "-c", command))
	r := result{Result: testprog.Run(t, b.command(t, testprog.FpstackCommand(t, args...)))}
	if r.Status != 0 {
		t.Fatalf("%v: %+v", args, r.Result)
	}
	output, _ := os.ReadFile(file)
	r.output = string(output)
	return r
}

// A tracing is fpstack, attached to a process.
type tracing struct {
	*testprog.Program
	t    *testing.T
	file string
}

// attach returns once the probes are armed.
func attach(t *testing.T, pid int, args ...any) *tracing {
	t.Helper()
	return attachAfter(t, ":", pid, args...)
}

// attachAfter runs a command of the shell first.
func attachAfter(t *testing.T, first string, pid int, args ...any) *tracing {
	t.Helper()
	file, args := outputFlags(t, append(args, "-p", pid))
	cmd := testprog.FpstackCommand(t, args...)
	cmd.Path, cmd.Args = "/bin/sh", append([]string{"sh", "-c", first + `; exec "$@" 2>&1`, "sh"}, cmd.Args...)
	tr := &tracing{testprog.Spawn(t, cmd), t, file}
	tr.Expect("fpstack: tracing")
	return tr
}

// end presses Ctrl-C.
func (tr *tracing) end() result {
	tr.t.Helper()
	_ = syscall.Kill(-tr.PID, syscall.SIGINT)
	var r result
	r.Stderr = tr.Expect("fpstack: cost to the target")
	if status := testprog.Wait(tr.Cmd); status != 0 {
		tr.t.Fatalf("fpstack's status is %d", status)
	}
	output, _ := os.ReadFile(tr.file)
	r.output = string(output)
	return r
}

// want checks the hits whose stacks end with each of these calls.
func (r result) want(t *testing.T, counts map[string]int) {
	t.Helper()
	stacks := testprog.Folded(t, r.output)
	for ending, want := range counts {
		got := 0
		for line, n := range stacks {
			if strings.HasSuffix(";"+line, ";"+ending) {
				got += n
			}
		}
		if got != want {
			t.Errorf("%d hits end with %s, want %d\n%s%s", got, ending, want, r.output, r.Stderr)
		}
	}
}

type event struct {
	stack.Hit
	Args json.RawMessage
}

func (r result) events(t *testing.T) (events []event) {
	t.Helper()
	for line := range strings.Lines(r.output) {
		var e event
		if err := json.Unmarshal([]byte(line), &e); err != nil {
			t.Fatalf("%v: %s", err, line)
		}
		events = append(events, e)
	}
	return events
}

// wantEvents checks each event's point and arguments.
func (r result) wantEvents(t *testing.T, want ...string) {
	t.Helper()
	var got []string
	for _, e := range r.events(t) {
		got = append(got, fmt.Sprintf("%s %s", e.Probe, e.Args))
	}
	if got, want := strings.Join(got, "\n"), strings.Join(want, "\n"); got != want {
		t.Errorf("got:\n%s\nwant:\n%s\n%s", got, want, r.Stderr)
	}
}

// code returns all the code of a process.
func code(t *testing.T, pid int) string {
	t.Helper()
	maps, _ := os.ReadFile(procfs.Path(pid) + "/maps")
	var all strings.Builder
	for _, m := range procfs.ParseMaps(maps) {
		if m.Perm&vmem.Exec != 0 && m.Path != "[vsyscall]" && !strings.HasSuffix(m.Path, "/plugin") {
			all.Write(memory(t, pid, m.Start, m.End-m.Start))
		}
	}
	if all.Len() == 0 {
		t.Fatalf("process %d has died", pid)
	}
	return all.String()
}

func memory(t *testing.T, pid int, addr, size uint64) []byte {
	t.Helper()
	f, err := os.Open(procfs.Path(pid) + "/mem")
	if err != nil {
		t.Fatal(err)
	}
	defer f.Close()
	data := make([]byte, size)
	if _, err := f.ReadAt(data, int64(addr)); err != nil {
		t.Fatal(err)
	}
	return data
}

// tracerOf returns the PID of the process that traces another, or 0.
func tracerOf(pid int) int {
	status, _ := procfs.ReadStatus(pid)
	status, _ = procfs.ReadStatus(status.Int("TracerPid"))
	return status.Int("Tgid")
}

// killHelper kills the process that traces a PID, which leaves the front end nothing to do.
func killHelper(tr *tracing, pid int) {
	tr.t.Helper()
	helper := tracerOf(pid)
	_ = syscall.Kill(helper, syscall.SIGKILL)
	tr.Expect("fpstack: the tracing process was killed")
	awaitExit(tr.t, helper)
}

// awaitExit waits for a process that is not our child.
func awaitExit(t *testing.T, pid int) {
	t.Helper()
	testprog.Eventually(t, "the helper exits", func() bool { return testprog.State(pid, pid) == 0 || testprog.State(pid, pid) == 'Z' })
}
