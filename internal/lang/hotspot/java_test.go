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
	"syscall"
	"testing"

	"github.com/fpstack/fpstack/internal/core/coretest"
	"github.com/fpstack/fpstack/internal/lang"
	"github.com/fpstack/fpstack/internal/lang/perfmap"
	"github.com/fpstack/fpstack/internal/procfs"
	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/internal/testprog"
	"github.com/fpstack/fpstack/symbols"
	"github.com/fpstack/fpstack/unwind"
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
	p := coretest.Spawn(t, append([]string{testprog.Need(t, "java")}, flags...)...)
	p.Expect("ready")
	t.Cleanup(func() {
		for _, left := range []string{"/tmp/perf-%d.map", "/tmp/.java_pid%d"} {
			_ = os.Remove(fmt.Sprintf(left, p.PID))
		}
	})
	return p
}

func methods(thread stack.Thread) string {
	return testprog.Functions(slices.DeleteFunc(thread.Frames, func(f stack.Frame) bool { return f.Lang != stack.JIT }))
}

// javaStacks returns the methods of Busy's two threads, and whether both stacks are whole.
func javaStacks(t *testing.T, p *testprog.Program) (busy, napping string, whole bool, warnings string) {
	testprog.Eventually(t, "the second thread sleeps", func() bool {
		dump := testprog.Dump(t, p.PID, "--no-lines", "--thread", "^(java|napper)$")
		if len(dump.Threads) != 3 { // the launcher's comes first
			t.Fatalf("the threads are %+v", dump.Threads)
		}
		busy, napping = methods(dump.Threads[1]), methods(dump.Threads[2])
		whole, warnings = dump.Threads[1].End == "root" && dump.Threads[2].End == "root", strings.Join(dump.Warnings, "\n")
		return strings.Contains(napping, "Thread.sleep")
	})
	return busy, napping, whole, warnings
}

var napChain = regexp.MustCompile(`^void java.lang.Thread.sleep.* void Busy.nap\(\) void Busy\$\$Lambda\S+\.run\(\) .*void java.lang.Thread.run\(\) call_stub$`)

const busyChain = "long Busy.inner(long) long Busy.middle(long, java.lang.String[]) void Busy.outer(int) void Busy.main(java.lang.String[]) call_stub"

func TestJavaLiveAndInACore(t *testing.T) {
	t.Parallel()
	p := startJava(t, "-XX:+PreserveFramePointer")
	testprog.Eventually(t, "a dump has both chains", func() bool {
		busy, napping, whole, warnings := javaStacks(t, p)
		return whole && !strings.Contains(warnings, "Java") && busy == busyChain && napChain.MatchString(napping)
	})
	if err := p.Cmd.Process.Signal(syscall.SIGABRT); err != nil {
		t.Fatal(err)
	}
	var all []string
	for _, thread := range testprog.Dump(t, coretest.Await(t, p), "--no-lines").Threads {
		all = append(all, methods(thread))
	}
	inBusy := func(got string) bool { return strings.Contains(got, "Busy.main") && strings.HasSuffix(busyChain, got) }
	if !slices.ContainsFunc(all, napChain.MatchString) || !slices.ContainsFunc(all, inBusy) {
		t.Errorf("the core has %q", all)
	}
}

// The map alone, as for any other JIT, gives the names that the VM's own data gives.
func TestThePerfMapAgrees(t *testing.T) {
	t.Parallel()
	p := startJava(t, "-XX:+PreserveFramePointer")
	maps, err := os.ReadFile(procfs.Path(p.PID) + "/maps")
	if err != nil {
		t.Fatal(err)
	}
	space := symbols.NewCache(symbols.Options{}).NewSpace(symbols.Target{}, procfs.ParseMaps(maps))
	byMap := perfmap.Detect(&lang.Process{PID: p.PID, Space: space, LocalID: func(id int) int { return id }, Warn: func(line string) { t.Error(line) }})
	var frames []stack.Frame
	testprog.Eventually(t, "it is in inner", func() bool {
		frames = testprog.Dump(t, p.PID, "--no-lines", "--thread", "^java$").Threads[1].Frames
		return strings.HasPrefix(testprog.Functions(frames), busyChain)
	})
	name := func(f stack.Frame) string {
		thread := lang.Thread{Frames: []lang.Frame{{Frame: unwind.Frame{PC: uint64(f.PC), Exact: true}}}}
		byMap.Frames(&thread)
		return thread.Frames[0].Site.Calls[0].Function
	}
	if got := name(frames[0]); got != "" {
		t.Errorf("with no map yet, the name is %q", got)
	}
	testprog.Must(t, testprog.Command(testprog.Need(t, "jcmd"), strconv.Itoa(p.PID), "Compiler.perfmap"))
	for _, f := range frames[:3] {
		if got := name(f); got != f.Function {
			t.Errorf("the map has %q for %q", got, f.Function)
		}
	}
}

func TestTheMissingFlagIsNamed(t *testing.T) {
	t.Parallel()
	p := startJava(t)
	testprog.Eventually(t, "a stack is cut short", func() bool {
		busy, napping, whole, warnings := javaStacks(t, p)
		if whole == strings.Contains(warnings, "-XX:+PreserveFramePointer") || !napChain.MatchString(napping) {
			t.Fatalf("whole: %v, warnings: %q\n%s\n%s", whole, warnings, busy, napping)
		}
		return !whole && busy == "long Busy.inner(long)"
	})
}
