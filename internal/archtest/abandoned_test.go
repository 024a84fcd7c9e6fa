package archtest

import (
	"bufio"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/fpstack/fpstack/internal/procfs"
	"github.com/fpstack/fpstack/internal/testprog"
)

// answer returns what a program prints for a line, up to "done".
func answer(target *testprog.Program, line string) (printed string) {
	target.Send(line)
	for line := target.Line(); line != "done"; line = target.Line() {
		printed += line + "\n"
	}
	return printed
}

// armed returns fpstack once its probes are in a process.
func armed(t *testing.T, pid int, args ...any) *testprog.Program {
	cmd := testprog.FpstackCommand(t, append([]any{"trace", "--no-lines", "-p", pid}, args...)...)
	notes, _ := cmd.StderrPipe()
	tracer := testprog.Spawn(t, cmd)
	for lines := bufio.NewScanner(notes); lines.Scan(); {
		if strings.HasPrefix(lines.Text(), "fpstack: tracing") {
			return tracer
		}
		t.Log(lines.Text())
	}
	t.Fatal("it has ended")
	return nil
}

// killAll kills fpstack and the helper that traces a process.
func killAll(t *testing.T, tracer *testprog.Program, pid int) {
	status, _ := procfs.ReadStatus(pid)
	thread := status.Int("TracerPid")
	if thread == 0 {
		t.Fatal("it is not traced")
	}
	_, _ = syscall.Kill(thread, syscall.SIGKILL), tracer.Cmd.Process.Kill()
	testprog.Wait(tracer.Cmd)
	testprog.Eventually(t, "it is let go", func() bool {
		status, _ := procfs.ReadStatus(pid)
		return status.Int("TracerPid") == 0
	})
}

func (p platform) probesOutliveUs(t *testing.T) {
	target := testprog.Start(t, p.program(t, "subject"))
	answer(target, "spin")
	for range rounds(1, 20) {
		tracer := armed(t, target.PID, "site_* r=ret", "usdt:subject:typed", "mark:*", "-o", os.DevNull)
		time.Sleep(rand.N(100 * time.Millisecond))
		killAll(t, tracer, target.PID)
		if printed := answer(target, "calls") + answer(target, "markers") + answer(target, "forks"); printed != "" {
			t.Fatal(printed)
		}
	}
}

func (p platform) probesGoBeforeAFilter(t *testing.T) {
	r := succeed(t, "trace", "site_add", "--no-lines", "-c", p.program(t, "subject")+" calls bare_sandbox race")
	expect(t, r.Stderr, "100 hits", "not probed: subject, since it has a seccomp filter")
}

// Go's faults in moved instructions are panics, while we are there and afterwards.
func (p platform) probesInGo(t *testing.T) {
	target := testprog.Start(t, p.program(t, "panics"))
	alone, output := answer(target, ""), filepath.Join(testprog.TempDir(t), "out.folded")
	probes := []any{"main.load", "main.length text=arg1:string", "main.try", "-o", output}
	if p.arch.WordSize == 8 {
		probes = append(probes, "main.same ret")
	}
	tracer := armed(t, target.PID, probes...)
	got := answer(target, "")
	killAll(t, tracer, target.PID)
	got += answer(target, "")
	tracer = armed(t, target.PID, probes...)
	got += answer(target, "") + answer(target, "sandbox")
	_ = tracer.Cmd.Process.Signal(os.Interrupt)
	testprog.Wait(tracer.Cmd)
	profile := testprog.Folded(t, string(testprog.ReadFile(t, output)))
	if got != strings.Repeat(alone, 4) || count(profile, "main.main;main.try;main.load") < 2 {
		t.Errorf("alone: %sprobed: %s%v", alone, got, profile)
	}
}
