package hotspot_test

import (
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/fpstack/fpstack/internal/lang/hotspot"
	"github.com/fpstack/fpstack/internal/lang/langtest"
	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/internal/testprog"
)

func checkNativeFramesAndOneLine(t *testing.T, pid int, reason string) {
	t.Helper()
	dump := testprog.Dump(t, pid, "--no-lines")
	var lines []string
	for _, line := range dump.Warnings {
		if strings.Contains(line, "JVM") {
			lines = append(lines, line)
		}
	}
	if len(lines) != 1 || !strings.HasSuffix(lines[0], reason) {
		t.Errorf("the warnings are %q", dump.Warnings)
	}
	for i := range dump.Threads {
		thread := &dump.Threads[i]
		generated := strings.Contains(testprog.Functions(thread.Frames), "readBytes")
		if len(thread.Frames) == 0 || len(javaFrames(thread.Frames)) > 0 || generated && thread.End == stack.Root {
			t.Errorf("%s ends with %q, at %s", thread.Name, thread.End, testprog.Functions(thread.Frames))
		}
	}
}

// OpenJ9 has a libjvm.so too.
func TestALibjvmThatIsNotHotSpots(t *testing.T) {
	library := filepath.Join(testprog.TempDir(t), "libjvm.so")
	if err := os.WriteFile(library, testprog.ReadFile(t, testprog.C(t, "java/other.c", "-shared", "-fPIC")), 0o755); err != nil {
		t.Fatal(err)
	}
	cmd := testprog.Command(testprog.Need(t, "cat"))
	cmd.Env = append(cmd.Environ(), "LD_PRELOAD="+library)
	p := testprog.Spawn(t, cmd)
	p.Expect("ready")
	checkNativeFramesAndOneLine(t, p.PID, "it does not export gHotSpotVMStructs, so it is not HotSpot")
}

// startAsJDK99 starts a JVM, and changes the number that it has for its version.
func startAsJDK99(t *testing.T, options string) *testprog.Program {
	testprog.Slow(t)
	p := startLocks(t, 17, options)
	process := langtest.Describe(t, p.PID)
	memory, err := os.OpenFile(fmt.Sprintf("/proc/%d/mem", p.PID), os.O_WRONLY, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer memory.Close()
	if _, err := memory.WriteAt(binary.LittleEndian.AppendUint32(nil, 99), int64(hotspot.VersionAddress(&process))); err != nil {
		t.Fatal(err)
	}
	return p
}

func TestANewerJDK(t *testing.T) {
	checkNativeFramesAndOneLine(t, startAsJDK99(t, "").PID, "it is JDK 99, and fpstack knows 8 to 25")
}

func TestANewerJDKWithFramePointersAndAPerfMap(t *testing.T) {
	p := startAsJDK99(t, "-XX:+PreserveFramePointer "+compiledDeadlock)
	testprog.Must(t, testprog.Command(jdk(17).tool(t, "jcmd"), "-J-XX:TieredStopAtLevel=1", strconv.Itoa(p.PID), "Compiler.perfmap"))
	thread := testprog.Dump(t, p.PID, "--no-lines", "--thread", "^transfer$").Threads[0]
	if got := testprog.Functions(thread.Frames); thread.End != stack.Root || !strings.Contains(got, "void Locks.both(") {
		t.Errorf("it ends with %q, at %s", thread.End, got)
	}
}
