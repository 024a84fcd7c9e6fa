package archtest

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/fpstack/fpstack/internal/procfs"
	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/internal/testprog"
	"github.com/fpstack/fpstack/regs"
)

// All else rests on this: what the kernel says of a thread in a system call is what it had in user space.
func (p platform) registersInASystemCall(t *testing.T) {
	target := testprog.Spawn(t, testprog.Command(p.program(t, "registers")))
	var pc, sp, fp stack.Hex
	if _, err := fmt.Sscan(target.Expect("ready"), (*uint64)(&pc), (*uint64)(&sp), (*uint64)(&fp)); err != nil {
		t.Fatal(err)
	}
	for stop, want := range map[string][3]stack.Hex{"never": {pc, sp, 0}, "always": {pc, sp, fp}} {
		if slices.Contains(p.arch.SyscallArgs[:], p.arch.FP) {
			want[2] = fp
		}
		target.AwaitBlocked(2)
		dump := testprog.Dump(t, target.PID, "--regs", "--no-lines", "--stop", stop)
		thread := dump.Threads[slices.IndexFunc(dump.Threads, func(t stack.Thread) bool { return t.TID != dump.PID })]
		value := func(r regs.Reg) stack.Hex { return thread.Registers[p.arch.Names[r]] }
		if got := [3]stack.Hex{value(p.arch.PC), value(p.arch.SP), value(p.arch.FP)}; got != want || dump.Arch != p.arch.Name {
			t.Errorf("--stop %s on %s: pc, sp and fp are %v, not %v", stop, dump.Arch, got, want)
		}
		if call := thread.Syscall; call == nil || call.Name != "read" || call.Args[0] != 0 || call.Args[2] != 1 {
			t.Errorf("--stop %s: the call is %+v", stop, call)
		}
	}
}

// fragile starts a thread in each call that a stop can disturb. noticed names those that have returned.
func (p platform) fragile(t *testing.T, args ...string) (pid int, noticed func() string) {
	target := testprog.Spawn(t, testprog.Command(p.program(t, "fragile"), args...))
	t.Cleanup(func() { _, _ = target.Stdin.Close(), target.Cmd.Wait() }) // it removes its semaphore
	threads, _ := strconv.Atoi(target.Expect("ready"))
	target.AwaitBlocked(threads)
	return target.PID, func() string {
		target.AwaitBlocked(threads)
		target.Send("")
		return target.Expect("noticed:")
	}
}

func (p platform) blockedCallsNoticeNothing(t *testing.T) {
	pid, noticed := p.fragile(t)
	dump := testprog.Dump(t, pid, "--no-lines")
	succeed(t, pid, "--no-lines", "--regs")
	succeed(t, "record", "-p", pid, "-d", "100ms", "--mode", "wall", "--no-lines")
	if calls := noticed(); calls != "" {
		t.Errorf("these calls noticed: %s", calls)
	}
	for _, thread := range dump.Threads {
		// Only a stop reveals the link register, and these wrappers never save it.
		inLeaf := p.arch.Link != regs.None && thread.End == "register unknown" && len(thread.Frames) == 1
		if !strings.HasSuffix(told(thread), ": root") && (!inLeaf || !p.musl && slices.Contains([]string{"futex", "epoll_wait", "recv"}, thread.Name)) {
			t.Errorf("%s: %s", thread.Name, told(thread))
		}
	}
	testprog.Run(t, testprog.Command(p.program(t, "naive"), "once", strconv.Itoa(pid)))
	expect(t, noticed(), "epoll_wait semop .*timed_recv pipe_write")
}

// The program has a signal handler, which on arm64 leaves doubt as to whose an EINTR is.
func (p platform) interruptedCallsAreRepaired(t *testing.T) {
	pid, noticed := p.fragile(t, "handlers")
	for range 2 {
		succeed(t, pid, "--no-lines", "--stop", "always", "--thread", "^(nanosleep|futex|pause|read|recv|accept|epoll_wait|semop|sigwaitinfo|io_.*|timed_recv)$")
		if calls := noticed(); calls != "" {
			t.Fatalf("these calls noticed: %s", calls)
		}
	}
	result := succeed(t, pid, "--no-lines", "--stop", "always", "--thread", "^recvmmsg$")
	expect(t, result.Stdout+noticed(), "1 system call may have been disturbed", "recvmmsg$")
	succeed(t, "trace", "syscall:chdir", "-p", pid, "-d", "10ms", "--no-lines")
	expect(t, noticed(), "^recvmmsg") // those before it can be repaired
	pid, noticed = p.fragile(t, "handlers")
	testprog.Run(t, testprog.Command(p.program(t, "naive"), "once", strconv.Itoa(pid)))
	expect(t, noticed(), "epoll_wait semop .*timed_recv pipe_write")
}

func (p platform) onlyAHandlerEndsAWait(t *testing.T) {
	const right = `^(\w+: ended by the handler\n){10}$`
	for range rounds(1, 5) {
		expect(t, succeed(t, "record", "-F", 999, "--no-lines", "--", p.program(t, "handling")).Stdout, right)
	}

	control := testprog.Start(t, p.program(t, "handling"), "wait")
	testprog.Spawn(t, testprog.Command(p.program(t, "naive"), "stay", strconv.Itoa(control.PID)))
	testprog.Eventually(t, "the control is traced", func() bool {
		status, _ := procfs.ReadStatus(control.PID)
		return status.Int("TracerPid") != 0
	})
	control.Send("")
	expect(t, control.Line(), "ended by an ignored signal")
}

func (p platform) ignoredSignalsStayUnseen(t *testing.T) {
	result := succeed(t, "--no-lines", "--", p.program(t, "ignoring"))
	expect(t, result.Stdout, "^epoll_wait timed out\nsigtimedwait timed out\nrecv timed out\nread timed out\nwrite timed out\n$")
}

func (p platform) killedTracerLeavesNoTrace(t *testing.T) {
	target := testprog.Start(t, p.program(t, "counter"))
	stops := func() int {
		status, _ := procfs.ReadStatus(target.PID)
		return status.Int("voluntary_ctxt_switches")
	}
	for range rounds(2, 30) {
		before := stops()
		tracer := testprog.Spawn(t, testprog.FpstackCommand(t, "record", "-p", target.PID, "-F", 20000, "--no-lines"))
		testprog.Eventually(t, "the target is sampled", func() bool { return stops() > before+2 })
		time.Sleep(rand.N(time.Millisecond))
		_, _ = tracer.Cmd.Process.Kill(), tracer.Cmd.Wait()
		testprog.Eventually(t, "the target runs", func() bool { return testprog.State(target.PID, target.PID) == 'R' })
	}
	target.Send("")
	if lost := target.Expect("lost"); !strings.HasPrefix(lost, "0 of ") || lost == "0 of 0" {
		t.Errorf("signals lost: %s", lost)
	}
}

// rounds chooses by -long.
func rounds(few, many int) int {
	if *long {
		return many
	}
	return few
}
