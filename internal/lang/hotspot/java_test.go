package hotspot

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/internal/testprog"
)

// startJava runs Busy with each of its methods compiled by the time that it is ready, and none inlined.
func startJava(t *testing.T, flags ...string) *testprog.Program {
	source := testprog.Path("testdata/jit/Busy.java")
	text, err := os.ReadFile(source)
	if err != nil {
		t.Fatal(err)
	}
	class := testprog.Cached(t, "Busy.class", []string{string(text)}, func(output string) {
		testprog.Must(t, exec.Command(testprog.Need(t, "javac"), "-J-XX:TieredStopAtLevel=1", "-d", filepath.Dir(output), source))
	})
	flags = append(flags, "-Xmx16m", "-XX:-UsePerfData", "-Xbatch", "-XX:-Inline", "-cp", filepath.Dir(class), "Busy")
	p := testprog.Start(t, testprog.Need(t, "java"), flags...)
	t.Cleanup(func() {
		for _, left := range []string{"/tmp/perf-%d.map", "/tmp/.java_pid%d"} {
			_ = os.Remove(fmt.Sprintf(left, p.PID))
		}
	})
	return p
}

func writeMap(t *testing.T, p *testprog.Program) {
	testprog.Must(t, testprog.Command(testprog.Need(t, "jcmd"), strconv.Itoa(p.PID), "Compiler.perfmap"))
}

// javaStacks returns the methods of Busy's two threads, and whether both stacks are whole.
func javaStacks(t *testing.T, p *testprog.Program) (busy, napping string, whole bool, warnings string) {
	testprog.Eventually(t, "the second thread sleeps", func() bool {
		dump := testprog.Dump(t, p.PID, "--no-lines", "--thread", "^(java|napper)$")
		if len(dump.Threads) != 3 { // the launcher's comes first
			t.Fatalf("the threads are %+v", dump.Threads)
		}
		methods := func(thread stack.Thread) string {
			return testprog.Functions(slices.DeleteFunc(thread.Frames, func(f stack.Frame) bool { return f.Lang != stack.JIT }))
		}
		busy, napping = methods(dump.Threads[1]), methods(dump.Threads[2])
		whole, warnings = dump.Threads[1].End == "root" && dump.Threads[2].End == "root", strings.Join(dump.Warnings, "\n")
		return strings.Contains(napping, "Thread.sleep")
	})
	return busy, napping, whole, warnings
}

var napChain = regexp.MustCompile(`^void java.lang.Thread.sleep.* void Busy.nap\(\) void Busy\$\$Lambda\S+\.run\(\) .*void java.lang.Thread.run\(\) call_stub$`)

func TestJavaIsNamedOnceItHasAMap(t *testing.T) {
	t.Parallel()
	p := startJava(t, "-XX:+PreserveFramePointer")
	_, napping, _, _ := javaStacks(t, p)
	if !napChain.MatchString(napping) {
		t.Errorf("the interpreted frames are %s", napping)
	}
	testprog.Eventually(t, "a compiled frame asks for a map", func() bool {
		_, _, _, warnings := javaStacks(t, p)
		return strings.Contains(warnings, fmt.Sprintf("jcmd %d Compiler.perfmap", p.PID))
	})
	writeMap(t, p)
	testprog.Eventually(t, "a dump has the whole chain", func() bool {
		busy, _, whole, warnings := javaStacks(t, p)
		return whole && !strings.Contains(warnings, "Java") &&
			busy == "long Busy.inner(long) long Busy.middle(long, java.lang.String[]) void Busy.outer(int) void Busy.main(java.lang.String[]) call_stub"
	})
}

func TestTheMissingFlagIsNamed(t *testing.T) {
	t.Parallel()
	p := startJava(t)
	testprog.Eventually(t, "a stack is cut short", func() bool {
		busy, napping, whole, warnings := javaStacks(t, p)
		if whole == strings.Contains(warnings, "-XX:+PreserveFramePointer") || !napChain.MatchString(napping) {
			t.Fatalf("whole: %v, warnings: %q\n%s\n%s", whole, warnings, busy, napping)
		}
		return !whole && busy == "[unknown]"
	})
}
