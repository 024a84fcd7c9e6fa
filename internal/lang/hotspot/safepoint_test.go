package hotspot_test

import (
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/internal/testprog"
)

// jstack would hang on this JVM.
func TestASafepointThatNeverComes(t *testing.T) {
	eachJDK(t, 8, func(t *testing.T, j jdk) {
		p := j.start(t, "-XX:+UseSerialGC -XX:-TieredCompilation -Xbatch -XX:-UseCountedLoopSafepoints", "Stall")
		var dump stack.Process
		testprog.Eventually(t, "the JVM asks for a safepoint", func() bool {
			dump = testprog.Dump(t, p.PID, "--no-lines")
			return len(dump.Notes) > 0 && !strings.Contains(dump.Notes[0], "(main)") // at first it waits for the thread that asked, too
		})
		late := threadsByName(&dump)["counter"]
		if want := fmt.Sprintf("waits for thread %d (counter)", late.TID); !strings.HasSuffix(dump.Notes[0], want) || late.Frames[0].Function != "Stall.count" {
			t.Errorf("the notes are %q, and that thread is in %s", dump.Notes, testprog.Functions(late.Frames))
		}
	})
}

const collecting = "the JVM is collecting garbage"

func TestASafepointThatNeverEnds(t *testing.T) {
	eachJDK(t, 8, func(t *testing.T, j jdk) {
		for mode, want := range map[string]string{"collection": collecting, "walk": "the JVM is at a safepoint for HeapIterateOperation,"} {
			t.Run(mode, func(t *testing.T) {
				dump := testprog.Dump(t, j.start(t, "", "Pause", natives(t), mode).PID, "--no-lines")
				checkPaused(t, &dump, want)
			})
		}
	})
}

func TestAJVMThatIsStoppedAmongMovingObjects(t *testing.T) {
	testprog.Slow(t)
	p := jdk(17).start(t, "-XX:+UseSerialGC", "Pause", natives(t), "loop")
	var dump stack.Process
	testprog.Eventually(t, "it is stopped within a collection", func() bool {
		_ = p.Cmd.Process.Signal(syscall.SIGSTOP)
		dump = testprog.Dump(t, p.PID, "--no-lines")
		_ = p.Cmd.Process.Signal(syscall.SIGCONT)
		return strings.Contains(strings.Join(dump.Warnings, "\n"), "objects move during a collection")
	})
	checkPaused(t, &dump, collecting)
}

func checkPaused(t *testing.T, dump *stack.Process, note string) {
	if len(dump.Notes) != 1 || !strings.HasPrefix(dump.Notes[0], note) {
		t.Errorf("the notes are %q", dump.Notes)
	}
	if !slices.ContainsFunc(dump.Threads, func(t stack.Thread) bool {
		return t.End == stack.Root && strings.Contains(testprog.Functions(t.Frames), " Pause.main ")
	}) {
		t.Error("no whole stack is in Pause.main")
	}
}
