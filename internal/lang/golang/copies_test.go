package golang

import (
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/internal/testprog"
)

func TestPlugin(t *testing.T) {
	testprog.Slow(t)
	eachBuild(t, []build{{}}, []build{{}}, func(t *testing.T, b build) {
		plugin := build{version: b.version, mode: "plugin"}.compile(t, "plugin")
		program := b.start(t, "pluginhost", plugin)
		testprog.Eventually(t, "it waits", func() bool { return testprog.Dump(t, program.PID).Goroutines[0].Wait != nil })
		dump := testprog.Dump(t, program.PID)
		main := dump.Goroutines[0]
		if names := testprog.Functions(main.Frames); main.End != stack.Root || !regexp.MustCompile(`\.inner \S+\.Serve main\.main$`).MatchString(names) {
			t.Fatalf("it ends with %q: %s", main.End, names)
		}
		if serve := main.Frames[len(main.Frames)-2]; serve.Module != plugin || serve.Line != 19 {
			t.Errorf("Serve is %+v", serve)
		}
		if len(dump.Findings) != 1 || dump.Findings[0].Kind != stack.Deadlock || len(dump.Tasks)+len(dump.Warnings) > 0 {
			t.Errorf("findings %+v, %d tasks, warnings %q", dump.Findings, len(dump.Tasks), dump.Warnings)
		}
	})
}

func TestTwoRuntimesInOneProcess(t *testing.T) {
	testprog.Slow(t)
	first, second := build{mode: "c-shared"}.compile(t, "mixed"), testprog.TempDir(t)+"/second.so"
	testprog.Must(t, exec.Command("install", "-m755", first, second))
	program := testprog.Start(t, testprog.C(t, "golang/hosts.c", "-ldl", "-pthread"), first, second)
	program.Expect("ready")
	var dump stack.Process
	inC := func(tasks []stack.Coroutine) (n int) {
		for _, task := range tasks {
			if task.End == stack.Root && strings.Contains(testprog.Functions(task.Frames), "c_wait ") {
				n++
			}
		}
		return n
	}
	testprog.Eventually(t, "each runtime has its two goroutines in C", func() bool {
		dump = testprog.Dump(t, program.PID)
		return inC(dump.Goroutines) == 2 && inC(dump.Tasks) == 2
	})
	if dump.Goroutines[0].Frames[0].Module == dump.Tasks[0].Frames[0].Module && dump.Tasks[0].Frames[0].Lang == stack.Go ||
		slices.ContainsFunc(dump.Threads, func(thread stack.Thread) bool { return thread.State == "sleeping" && thread.End != stack.Root }) {
		t.Errorf("%+v", dump)
	}
}
