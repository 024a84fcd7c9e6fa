package sampler

import (
	"testing"

	"github.com/fpstack/fpstack/internal/target"
	"github.com/fpstack/fpstack/internal/testprog"
	"github.com/fpstack/fpstack/ptrace"
)

func TestOnCPU(t *testing.T) {
	p := testprog.Start(t, testprog.C(t, "awkward/awkward.c"), "plain")
	p.AwaitBlocked(2)
	process, err := ptrace.Open(p.PID)
	if err != nil {
		t.Fatal(err)
	}
	defer process.Close()
	threads, err := process.Threads()
	if err != nil || len(threads) != 3 {
		t.Fatal(threads, err)
	}
	resting, spinning := thread{reader: target.Thread{Handle: threads[1]}}, thread{reader: target.Thread{Handle: threads[2]}}
	if resting.onCPU() {
		t.Error("a blocked thread is on a CPU")
	}
	testprog.Pin(t, 1, testprog.Command("true")) // on one CPU, it is we who are on it
	testprog.Eventually(t, "the spinning thread is seen on a CPU", spinning.onCPU)
}
