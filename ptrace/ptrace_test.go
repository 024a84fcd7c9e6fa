package ptrace_test

import (
	"errors"
	"os"
	"strconv"
	"testing"

	"github.com/fpstack/fpstack/internal/testprog"
	"github.com/fpstack/fpstack/ptrace"
	"github.com/fpstack/fpstack/vmem"
)

func open(t *testing.T, pid int) (*ptrace.Process, vmem.Map) {
	t.Helper()
	process, err := ptrace.Open(pid)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = process.Close() })
	mappings, err := process.Mappings()
	if err != nil {
		t.Fatal(err)
	}
	return process, mappings
}

func TestReadBelowTheStackDoesNotGrowIt(t *testing.T) {
	p := testprog.Start(t, testprog.C(t, "harm/prompt.c"))
	p.AwaitBlocked(1)
	process, mappings := open(t, p.PID)
	var c ptrace.Capture
	if _, err := process.Thread(p.PID).Peek(&c); err != nil {
		t.Fatal(err)
	}
	start := mappings.Find(c.Regs.SP()).Start
	unmapped, err := ptrace.Open(p.PID) // its mappings are never asked for
	if err != nil {
		t.Fatal(err)
	}
	defer unmapped.Close()
	for _, each := range []*ptrace.Process{process, unmapped} {
		if n, err := each.ReadAt(make([]byte, 8), int64(start-64<<10)); n != 0 || err == nil {
			t.Errorf("read %d bytes, %v", n, err)
		}
	}
	mappings, _ = process.Mappings()
	if mappings.Find(c.Regs.SP()).Start != start {
		t.Error("the stack has grown")
	}
}

func TestProcessIsGoneAfterAnExec(t *testing.T) {
	p := testprog.Start(t, "/bin/sh", "-c", "echo ready; read line; exec "+testprog.C(t, "harm/prompt.c"))
	process, mappings := open(t, p.PID)
	p.Send("")
	p.Expect("ready")
	_, readErr := process.ReadAt(make([]byte, 1), int64(mappings[0].Start))
	if _, err := process.Mappings(); process.Alive() || !errors.Is(err, ptrace.ErrGone) || !errors.Is(readErr, ptrace.ErrGone) {
		t.Errorf("it passes for the first program: %v, %v", err, readErr)
	}
}

func TestVforkedChildIsGoneAfterAnExec(t *testing.T) {
	p := testprog.Spawn(t, testprog.Command(testprog.C(t, "harm/unseen.c"), "shared", testprog.C(t, "harm/prompt.c")))
	child, _ := strconv.Atoi(p.Expect("child"))
	process, _ := open(t, child)
	p.Send("")
	p.Expect("ready")
	if process.Alive() {
		t.Error("its parent's memory passes for that of the new program")
	}
}

func TestASecondCloseSparesOtherDescriptors(t *testing.T) {
	process, _ := open(t, os.Getpid())
	_ = process.Close()
	other, _ := open(t, os.Getpid()) // it gets the same numbers
	_ = process.Close()
	if _, err := other.Threads(); err != nil {
		t.Error(err)
	}
	if _, err := process.Threads(); err == nil {
		t.Error("a closed process lists threads")
	}
}
