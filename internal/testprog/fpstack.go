package testprog

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/fpstack/fpstack/internal/stack"
)

// Binary returns the path of fpstack, built from this tree. Under "go test -race" it has the race detector too.
func Binary(t testing.TB) string {
	t.Helper()
	if underRace() {
		return Go(t, "./cmd/fpstack", "-race", "CGO_ENABLED=1")
	}
	return StaticBinary(t)
}

var underRace = sync.OnceValue(func() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
})

// StaticBinary is [Binary] for places where the race detector cannot run: with no C library, no /proc or little memory.
func StaticBinary(t testing.TB) string {
	t.Helper()
	if given := os.Getenv("FPSTACK_BINARY"); given != "" { // as in a guest, which has no compiler
		return given
	}
	return Go(t, "./cmd/fpstack", "-ldflags=-w") // DWARF takes half of the link
}

// A Result is what a command printed, and its exit status as a shell gives it.
type Result struct {
	Stdout, Stderr string
	Status         int
}

// Fpstack runs fpstack as an ordinary user. Arguments are printed, so a PID can be an int.
func Fpstack(t testing.TB, args ...any) Result {
	t.Helper()
	return Run(t, FpstackCommand(t, args...))
}

// FpstackCommand is [Fpstack] for a test that starts the command itself.
func FpstackCommand(t testing.TB, args ...any) *exec.Cmd {
	t.Helper()
	cmd := Command(Binary(t))
	for _, arg := range args {
		cmd.Args = append(cmd.Args, fmt.Sprint(arg))
	}
	return cmd
}

// Run runs a [Command] to its end. If this machine's Yama has refused it, that is [Missing].
func Run(t testing.TB, cmd *exec.Cmd) Result {
	t.Helper()
	result := RunDespiteYama(t, cmd)
	if strings.Contains(result.Stdout+result.Stderr, refusedByYama) && !slices.Contains(cmd.Args, "doctor") {
		NeedNoYama(t)
	}
	return result
}

// RunDespiteYama is [Run] for a test that allows for a refusal.
func RunDespiteYama(t testing.TB, cmd *exec.Cmd) Result {
	t.Helper()
	var stdout, stderr strings.Builder
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = &stdout, &stderr, time.Second
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	defer killWithUs(t, cmd.Process.Pid)()
	watchdog := time.AfterFunc(patience(), func() { _ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) })
	status := Wait(cmd)
	if !watchdog.Stop() {
		t.Fatalf("%v did not end\n%s%s", cmd, stdout.String(), stderr.String())
	}
	return Result{stdout.String(), stderr.String(), status}
}

// Wait waits for a command and returns its exit status as a shell gives it.
func Wait(cmd *exec.Cmd) int {
	_ = cmd.Wait() // the status says it all
	status := cmd.ProcessState.Sys().(syscall.WaitStatus)
	if status.Signaled() {
		return 128 + int(status.Signal())
	}
	return status.ExitStatus()
}

// Dump runs "fpstack dump" with these arguments, and returns the first process.
func Dump(t testing.TB, args ...any) stack.Process {
	t.Helper()
	return DumpAll(t, args...)[0]
}

// DumpAll runs "fpstack dump" with these arguments, and returns every process.
func DumpAll(t testing.TB, args ...any) []stack.Process {
	t.Helper()
	result := Fpstack(t, append([]any{"dump", "--format", "json"}, args...)...)
	var dump stack.Dump
	if err := json.Unmarshal([]byte(result.Stdout), &dump); err != nil || result.Status != 0 || len(dump.Processes) == 0 {
		t.Fatalf("fpstack dump %v: %v\n%+v", args, err, result)
	}
	return dump.Processes
}

// Functions returns the names of frames, innermost first, joined by spaces.
func Functions(frames []stack.Frame) string {
	names := make([]string, len(frames))
	for i := range frames {
		names[i] = frames[i].Label()
	}
	return strings.Join(names, " ")
}

// Folded parses folded stacks into their counts.
func Folded(t testing.TB, text string) map[string]int {
	t.Helper()
	counts := map[string]int{}
	for line := range strings.Lines(text) {
		cut := strings.LastIndexByte(line, ' ')
		count, err := strconv.Atoi(strings.TrimSpace(line[cut+1:]))
		if err != nil || cut < 0 {
			t.Fatalf("not a folded stack: %q", line)
		}
		counts[line[:cut]] += count
	}
	return counts
}

// Stackless reports whether a folded line is CPU time that has no stack.
func Stackless(line string) bool {
	leaf := line[strings.LastIndexByte(line, ';')+1:]
	return leaf == "[not sampled]" || leaf == "[in exec]" || leaf == "[in exit]"
}
