package golang

import (
	"runtime"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/fpstack/fpstack/internal/testprog"
)

// health asks the program steady how it is.
func health(program *testprog.Program) (rounds int, verdict string) {
	program.Send("")
	count, verdict, _ := strings.Cut(program.Line(), " ")
	rounds, _ = strconv.Atoi(count)
	return rounds, verdict
}

func TestProgramIsUnharmed(t *testing.T) {
	program := build{}.start(t, "steady")
	enough := 3
	if *everyBuild {
		enough = 50
	}
	for range enough {
		testprog.Dump(t, "--no-lines", program.PID)
		if result := testprog.Fpstack(t, "record", "-p", program.PID, "-F", 5000, "-d", "100ms", "--mode", "wall"); result.Status != 0 {
			t.Fatal(result.Stderr)
		}
	}
	before, _ := health(program)
	testprog.Eventually(t, "it goes on", func() bool {
		rounds, verdict := health(program)
		if verdict != "sound" {
			t.Fatal(verdict)
		}
		return rounds > before+16 // which takes a collection, and so preemption
	})
}

// The control: the program notices a tracer that drops one signal.
func TestCarelessTracerIsNoticed(t *testing.T) {
	program := build{}.start(t, "steady")
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := unix.PtraceSeize(program.PID); err != nil {
		t.Fatal(err)
	}
	for {
		var status unix.WaitStatus
		if _, err := unix.Wait4(program.PID, &status, unix.WALL, nil); err != nil && err != unix.EINTR {
			t.Fatal(err)
		}
		if status.StopSignal() == unix.SIGUSR1 {
			break
		}
		_ = unix.PtraceCont(program.PID, int(status.StopSignal()))
	}
	if err := unix.PtraceDetach(program.PID); err != nil {
		t.Fatal(err)
	}
	testprog.Eventually(t, "the loss is reported", func() bool {
		_, verdict := health(program)
		return verdict == "signal lost"
	})
}
