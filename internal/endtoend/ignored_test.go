package endtoend_test

import (
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/fpstack/fpstack/internal/testprog"
)

// waitsOf asks harm/bystanders.c how its waits have ended.
func waitsOf(t *testing.T, p *testprog.Program) (timeouts, failed, early int) {
	t.Helper()
	if _, err := fmt.Sscanf(ask(p, "timeouts"), "%d failed %d early %d", &timeouts, &failed, &early); err != nil {
		t.Fatal(err)
	}
	return timeouts, failed, early
}

func TestChildrenThatExitWakeNoOtherThread(t *testing.T) {
	testprog.Slow(t)
	program := testprog.C(t, "harm/bystanders.c")
	// Waits must go on timing out, too, though each signal restarts one.
	check := func(t *testing.T, p *testprog.Program) {
		first, _, _ := waitsOf(t, p)
		testprog.Eventually(t, "the waits time out", func() bool {
			timeouts, _, _ := waitsOf(t, p)
			return timeouts > first+20
		})
		if _, failed, early := waitsOf(t, p); failed+early > 0 {
			t.Errorf("%d waits failed, and %d ended early", failed, early)
		}
	}
	for _, forker := range []string{"main", "worker"} {
		t.Run(forker+" of a command", func(t *testing.T) {
			p := testprog.Spawn(t, testprog.FpstackCommand(t, "-F", 2000, "--no-lines", "--", program, forker))
			p.Expect("ready")
			check(t, p)
		})
		t.Run(forker+" of a PID", func(t *testing.T) {
			p := testprog.Start(t, program, forker)
			p.AwaitBlocked(4)
			testprog.Spawn(t, testprog.FpstackCommand(t, "record", "-p", p.PID, "-F", 2000, "--no-lines"))
			check(t, p)
		})
	}
	t.Run("control", func(t *testing.T) {
		p := testprog.Start(t, program, "main")
		testprog.Spawn(t, naive(t, "seize", p.PID))
		testprog.Eventually(t, "a wait fails", func() bool {
			_, failed, _ := waitsOf(t, p)
			return failed > 0
		})
	})
}

func TestChildThatExitsDoesNotCutAWriteShort(t *testing.T) {
	testprog.Slow(t)
	// The writer's child exits once the writer is blocked, and the reader starts late.
	const script = `import os, subprocess, sys
subprocess.Popen(["/bin/sh", "-c", "until grep -q ') S' /proc/$PPID/stat; do :; done"])
os.write(2, b"%d\n" % os.write(1, b"x" * 1000000))`
	writer := []string{testprog.Need(t, "/usr/bin/python3", "python3"), "-Sc", script}
	written := func(tracer ...string) int {
		words := append(append([]string{"-c", `"$@" | (sleep 0.5; cat >/dev/null)`, "sh"}, tracer...), writer...)
		line, _, _ := strings.Cut(succeed(t, testprog.Command("/bin/sh", words...)).Stderr, "\n")
		count, _ := strconv.Atoi(line)
		return count
	}
	if count := written(testprog.Binary(t), "--no-lines", "--"); count != 1000000 {
		t.Errorf("%d bytes were written", count)
	}
	testprog.Eventually(t, "the control cuts it short", func() bool { return written(testprog.Need(t, "strace"), "-o", "/dev/null") < 1000000 })
}

func TestConnectTimesOutAsItWouldAlone(t *testing.T) {
	testprog.Slow(t)
	sameAsAlone(t, underRecord, testprog.C(t, "harm/connecting.c"))
}
