package node

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"

	"github.com/fpstack/fpstack/internal/core/coretest"
	"github.com/fpstack/fpstack/internal/procfs"
	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/internal/testprog"
	"github.com/fpstack/fpstack/unwind"
)

func sceneCommand(t testing.TB, node string, scenes ...string) []string {
	return append([]string{node, "--allow-natives-syntax", "--expose-gc", "--stress-compaction", fixture(t, "scene.js")}, scenes...)
}

func startScenes(t testing.TB, node string, scenes ...string) *testprog.Program {
	return testprog.Spawn(t, testprog.Command(node, sceneCommand(t, node, scenes...)[1:]...))
}

// awaitScene returns V8's own account of the stack in which the program then blocks.
func awaitScene(t testing.TB, p *testprog.Program) []stack.Frame {
	var frames []stack.Frame
	if err := json.Unmarshal([]byte(p.Expect("stack ")), &frames); err != nil {
		t.Fatal(err)
	}
	testprog.Eventually(t, "it reads its input", func() bool { return readsInput(p.PID) })
	return frames
}

// checkScene compares the JavaScript frames from block outwards, and returns the chain's inlined ones.
func checkScene(t *testing.T, scene string, p stack.Process, want []stack.Frame) (inlined []string) {
	t.Helper()
	describe := func(frames []stack.Frame) (lines []string) {
		for _, f := range frames {
			lines = append(lines, fmt.Sprintf("%s %s:%d", cmp.Or(f.Function, "(anonymous)"), f.File, f.Line))
		}
		return lines
	}
	thread := p.Threads[0]
	all := testprog.Functions(thread.Frames)
	got := slices.DeleteFunc(slices.Clone(thread.Frames), func(f stack.Frame) bool { return f.Lang != stack.JavaScript })
	got = got[max(slices.IndexFunc(got, func(f stack.Frame) bool { return f.Function == "block" }), 0):]
	// V8 gives a method's class apart from its name.
	for i := range min(len(got), len(want)) {
		if class, method, _ := strings.Cut(got[i].Function, "."); method == want[i].Function && (class == "Account" || strings.HasPrefix(got[i].File, "node:")) {
			got[i].Function = method
		} else if got[i].Function == "größe" {
			t.Errorf("%s: a method lacks its class", scene)
		}
	}
	if diff := gocmp.Diff(describe(want), describe(got)); diff != "" {
		t.Errorf("%s (-V8 +fpstack):\n%s", scene, diff)
	}
	if thread.End != "root" || !strings.Contains(all, " uv_fs_read ") || !strings.Contains(all, " node::Start") ||
		strings.Contains(all, "Builtins_") || strings.Contains(fmt.Sprint(p.Warnings), "no JavaScript") {
		t.Errorf("%s: ends with %q, warnings %q: %.999s", scene, thread.End, p.Warnings, all)
	}
	for _, f := range got {
		if f.Inlined {
			inlined = append(inlined, f.Function)
		}
	}
	return inlined
}

func TestDumpAgreesWithErrorStack(t *testing.T) {
	scenes := []string{"interpreted", "kinds", "deep", "baseline", "maglev", "turbofan", "deoptimised", "deoptimisedMaglev", "moved", "mixed", "crowded", "resumed"}
	eachNode(t, func(t *testing.T, node string) {
		p := startScenes(t, node, scenes...)
		for _, scene := range scenes {
			want := awaitScene(t, p)
			inlined := checkScene(t, scene, testprog.Dump(t, p.PID, "--no-lines"), want)
			if scene == "turbofan" && !slices.Contains(inlined, "middle") {
				t.Errorf("the inlined calls are %q", inlined)
			}
			p.Send("")
		}
	})
}

func TestCoreAgreesWithErrorStack(t *testing.T) {
	eachNode(t, func(t *testing.T, node string) {
		p := coretest.Spawn(t, sceneCommand(t, node, "mixed")...)
		want := awaitScene(t, p)
		if err := p.Cmd.Process.Signal(syscall.SIGABRT); err != nil {
			t.Fatal(err)
		}
		checkScene(t, "core", testprog.Dump(t, coretest.Await(t, p), "--no-lines"), want)
	})
}

func TestStripped(t *testing.T) {
	t.Parallel()
	node := testprog.TempDir(t) + "/node"
	testprog.Must(t, exec.Command(testprog.Need(t, "strip"), "-o", node, testprog.Need(t, "node")))
	p := startScenes(t, node, "mixed")
	want := awaitScene(t, p)
	checkScene(t, "mixed", testprog.Dump(t, p.PID, "--no-lines"), want)
}

func TestAnUnknownVersionHasNativeFrames(t *testing.T) {
	p := startScenes(t, testprog.Need(t, "node"), "mixed")
	awaitScene(t, p)
	known := versions
	defer func() { versions = known }()
	clear(versions[:])

	s := open(t, p.PID)
	var warnings []string
	s.Warn = func(line string) { warnings = append(warnings, line) }
	names, end := s.names(Detect(&s.Process))
	if len(names) > 0 || end.Reason != unwind.Root || len(warnings) != 1 || !strings.Contains(warnings[0], "is not known") {
		t.Errorf("got %q, ending with %q, and the warnings %q", names, end.Reason, warnings)
	}
}

func readsInput(pid int) bool {
	text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/syscall", pid))
	blocked, ok := procfs.ParseSyscall(text)
	return ok && blocked.Number == syscall.SYS_READ && blocked.Args[0] == 0
}
