package archtest

import (
	"fmt"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/sys/unix"

	"github.com/fpstack/fpstack/internal/core/coretest"
	"github.com/fpstack/fpstack/internal/procfs"
	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/internal/testprog"
)

// blockedTransfers is a program with a thread blocked half-way through each kind of transfer.
type blockedTransfers struct {
	*testprog.Program
	threads int
}

func startTransfers(t *testing.T, cmd *exec.Cmd) *blockedTransfers {
	cmd.Dir = testprog.TempDir(t)
	b := &blockedTransfers{Program: testprog.Spawn(t, cmd)}
	if _, err := fmt.Sscan(b.Expect("ready"), &b.PID, &b.threads); err != nil {
		t.Fatal(err)
	}
	b.AwaitBlocked(b.threads)
	return b
}

// outcome lets the transfers end, and says how each did.
func (b *blockedTransfers) outcome() (lines []string) {
	b.Send("")
	for line := b.Line(); line != "end"; line = b.Line() {
		lines = append(lines, line)
	}
	return lines
}

func (p platform) transfersAreFinished(t *testing.T) {
	testprog.Slow(t)
	program := p.program(t, "transfers")
	alone := startTransfers(t, testprog.Command(program)).outcome()
	expect(t, strings.Join(alone, "\n"), "^pipe: whole", "unix-closed: short, 0 SIGPIPE", "handled: short")
	same := func(b *blockedTransfers, after string) {
		t.Helper()
		b.AwaitBlocked(b.threads)
		if diff := cmp.Diff(alone, b.outcome()); diff != "" {
			t.Errorf("after %s:\n%s", after, diff)
		}
	}

	b := startTransfers(t, testprog.Command(program))
	for range 2 {
		succeed(t, b.PID, "--no-lines", "--stop", "always")
		b.AwaitBlocked(b.threads)
	}
	same(b, "two dumps")

	b = startTransfers(t, testprog.Command(program))
	succeed(t, "trace", "syscall:chdir", "-p", b.PID, "-d", "10ms", "--no-lines")
	same(b, "a trace")

	b = startTransfers(t, testprog.FpstackCommand(t, "--no-lines", "-o", "/dev/null", "--", program))
	tasks, _ := procfs.OpenDir(procfs.Path(b.PID) + "/task")
	defer tasks.Close()
	tids, _ := tasks.IDs()
	for _, tid := range tids {
		_ = unix.Tgkill(b.PID, tid, unix.SIGWINCH)
	}
	b.AwaitBlocked(b.threads)
	_ = b.Cmd.Process.Kill()
	same(b, "an ignored signal, and fpstack's death")

	b = startTransfers(t, testprog.Command(program))
	testprog.Run(t, testprog.Command(p.program(t, "naive"), "once", strconv.Itoa(b.PID)))
	for _, line := range b.outcome() {
		if strings.Contains(line, "whole") {
			t.Errorf("the control did no harm: %s", line)
		}
	}
}

func (p platform) aTransferBeingFinishedHasItsStack(t *testing.T) {
	allowCores(t)
	b := startTransfers(t, testprog.Command(p.program(t, "transfers")))
	stacks := func(args ...any) map[string]string {
		all := map[string]string{}
		for _, thread := range testprog.Dump(t, append(args, "--no-lines")...).Threads {
			all[strconv.Itoa(thread.TID)] = describe(thread)
			if thread.Name == "timed-out" { // it may be gone at any time
				delete(all, strconv.Itoa(thread.TID))
			}
		}
		return all
	}
	unstopped := stacks(b.PID, "--stop", "never")
	stopped := stacks(b.PID, "--stop", "always")
	b.AwaitBlocked(b.threads)
	if diff := cmp.Diff(unstopped, stacks(b.PID, "--stop", "never")); diff != "" {
		t.Errorf("read without a stop:\n%s", diff)
	}
	if diff := cmp.Diff(stopped, stacks(b.PID, "--stop", "always")); diff != "" {
		t.Errorf("read with a stop:\n%s", diff)
	}
	handling := testprog.Dump(t, b.PID, "--no-lines", "--thread", "^unix$").Threads[0].TID
	_ = unix.Tgkill(b.PID, handling, unix.SIGUSR2)
	b.Expect("handling")
	b.AwaitBlocked(b.threads)
	key := strconv.Itoa(handling)
	frames, _, _ := strings.Cut(stopped[key], " in ")
	expect(t, stacks(b.PID, "--stop", "always")[key], "stay_in_handler [^ ]+ "+regexp.QuoteMeta(frames))
	delete(stopped, key)
	b.AwaitBlocked(b.threads)
	_ = unix.Kill(b.PID, unix.SIGQUIT)
	inCore := stacks(coretest.Await(t, b.Program))
	for tid, want := range stopped {
		if frames, _, _ := strings.Cut(want, " in "); tid != strconv.Itoa(b.PID) && !strings.HasPrefix(inCore[tid], frames) {
			t.Errorf("the core has %s, not %s", inCore[tid], frames)
		}
	}
}

func describe(thread stack.Thread) string {
	if thread.Syscall == nil || thread.Name == "transfers" {
		return told(thread)
	}
	return fmt.Sprint(told(thread), " in ", thread.Syscall.Name, thread.Syscall.Args[:3])
}

func (p platform) stopsThatLandInTransfers(t *testing.T) {
	testprog.Slow(t)
	target := testprog.Start(t, p.program(t, "endless"))
	wrong := func() string {
		target.Send("")
		_, names, _ := strings.Cut(target.Expect("after"), "wrong:")
		return names
	}
	repaired, count := 0, regexp.MustCompile(`(\d+) system calls? interrupted`)
	testprog.Eventually(t, "stops land in the calls", func() bool {
		result := succeed(t, "record", "-p", target.PID, "-F", 2000, "-d", "300ms", "--no-lines")
		if match := count.FindStringSubmatch(result.Stdout); match != nil {
			n, _ := strconv.Atoi(match[1])
			repaired += n
		}
		return repaired >= rounds(30, 1000)
	})
	if names := wrong(); names != "" {
		t.Errorf("these went wrong:%s", names)
	}
	testprog.Spawn(t, testprog.Command(p.program(t, "naive"), "seize", strconv.Itoa(target.PID)))
	testprog.Eventually(t, "the control cuts one short", func() bool { return wrong() != "" })
}
