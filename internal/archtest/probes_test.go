package archtest

import (
	"bufio"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/fpstack/fpstack/internal/kernel"
	"github.com/fpstack/fpstack/internal/probe/isa"
	"github.com/fpstack/fpstack/internal/testprog"
	"github.com/fpstack/fpstack/regs"
)

// breakpoints returns the default, except where there is nothing else.
func (p platform) breakpoints() string {
	if p.arch == regs.Loong64 {
		return "--breakpoints=auto"
	}
	return "--breakpoints=never"
}

// trace launches the subject under probes, and returns what it printed and what fpstack wrote.
func (p platform) trace(t *testing.T, plays string, args ...any) (printed, written string) {
	t.Helper()
	output := filepath.Join(testprog.TempDir(t), "output")
	args = append(append([]any{"trace", p.breakpoints(), "--no-lines", "-o", output}, args...), "-c", p.program(t, "subject")+" "+plays)
	result := succeed(t, args...)
	if strings.Contains(result.Stderr, "cannot") {
		t.Error(result.Stderr)
	}
	text, _ := os.ReadFile(output)
	return result.Stdout, string(text)
}

func (p platform) probes(t *testing.T) {
	for _, breakpoints := range []string{"auto", "software"} {
		if breakpoints == "software" && !kernel.CanSetBreakpoints() {
			continue
		}
		t.Run(breakpoints, func(t *testing.T) {
			_, text := p.trace(t, "forks fault", "--breakpoints", breakpoints, "--format", "folded", "site_global", "site_load")
			profile := testprog.Folded(t, text)
			for chain, want := range map[string]int{"forks;calls;round_of_sites;site_frame;site_global": 100, "site_load": 1} {
				if got := count(profile, chain); got != want {
					t.Errorf("%d hits in %s, not %d:\n%s", got, chain, want, text)
				}
			}
		})
	}
	t.Run("values", func(t *testing.T) {
		first := "arg1"
		if len(p.arch.CallArgs) > 0 {
			first = "%" + p.arch.Names[p.arch.CallArgs[0]]
		}
		_, text := p.trace(t, "args markers allocations", "--events", "allocate size="+first+":u32", "arguments a=arg1:s32 b=+8(arg3):u32 ninth=arg9:u32 d=arg4:u32",
			"syscall:openat path=arg2:string r=ret if path ~ \"/no/*\"", "usdt:subject:typed a=arg1 b=arg2 c=arg3:string", "mark:with_args n=arg1:u32")
		if p.arch != regs.Loong64 { // clang drops the call
			expect(t, text, "a=-5 ", "ninth=99 d=4")
		}
		expect(t, text, "size=50000", `path="?/no/such/file"? r=-2`, `a=-3 b=4000000000 c="?text`, "n=11")
	})
	t.Run("returns", func(t *testing.T) {
		_, text := p.trace(t, "alarms race picks", "--format", "folded", "site_frame r=ret:s32 if r > 0", "pick r=ret:s32 if r > 0", "--sum", "r")
		if profile := testprog.Folded(t, text); count(profile, "round_of_sites;site_frame") != 4*10600 || p.arch != regs.Loong64 && count(profile, "picks;chosen") != 4851 {
			t.Error(text)
		}
	})
	t.Run("heap", func(t *testing.T) {
		r := succeed(t, "heap", p.breakpoints(), "--no-lines", "-c", p.program(t, "subject")+" allocations")
		expect(t, r.Stderr, `48.8 KiB, +1 block +malloc ← allocate`, `; exact`)
	})
	t.Run("attached", func(t *testing.T) {
		target := testprog.Start(t, p.program(t, "subject"))
		play := func(name string) {
			target.Send(name)
			if line := target.Line(); line != "done" {
				t.Fatal(line)
			}
		}
		play("epoll") // which prints a line if its wait ever ends
		play("spin")
		events := filepath.Join(testprog.TempDir(t), "events")
		tracer := testprog.Spawn(t, testprog.FpstackCommand(t, "trace", p.breakpoints(), "site_*", "-p", target.PID, "--events", "--no-lines", "-o", events))
		testprog.Eventually(t, "there are hits", func() bool {
			text, _ := os.ReadFile(events)
			return strings.Contains(string(text), "round_of_sites")
		})
		_ = tracer.Cmd.Process.Signal(os.Interrupt)
		if status := testprog.Wait(tracer.Cmd); status != 0 {
			t.Errorf("status %d", status)
		}
		play("calls")
	})
}

// A signal that is ignored is still sent if the thread that it is addressed to is traced. If that
// thread is stopped, the kernel wakes another for it, which must not be one that has been let go.
func (p platform) leavingWakesNoWait(t *testing.T) {
	for range rounds(1, 12) {
		target := testprog.Spawn(t, testprog.Command(p.program(t, "brood")))
		threads, _ := strconv.Atoi(target.Expect("ready"))
		target.AwaitBlocked(threads)
		cmd := testprog.FpstackCommand(t, "trace", p.breakpoints(), "probed", "-p", target.PID, "--no-lines", "-o", os.DevNull)
		notes, _ := cmd.StderrPipe()
		tracer := testprog.Spawn(t, cmd)
		if line, _ := bufio.NewReader(notes).ReadString('\n'); !strings.HasPrefix(line, "fpstack: tracing") {
			t.Fatal(line)
		}
		target.Send("")
		target.Expect("breeding")
		_ = tracer.Cmd.Process.Signal(os.Interrupt)
		if status := testprog.Wait(tracer.Cmd); status != 0 {
			t.Errorf("status %d", status)
		}
		target.AwaitBlocked(threads)
		target.Send("")
		if failed := target.Expect("failed"); failed != "0: none" {
			t.Errorf("waits that failed: %s", failed)
		}
		_ = target.Stdin.Close()
	}
}

// To learn the action for SIGTRAP, fpstack has a thread make a system call in the middle of its own.
func (p platform) aWaitSurvivesAnInjectedCall(t *testing.T) {
	target := testprog.Start(t, p.program(t, "subject"))
	target.Send("ignore")
	target.Expect("done")
	target.Send("listens")
	target.Expect("listening")
	target.AwaitBlocked(1)
	succeed(t, "trace", p.breakpoints(), "site_add", "-p", target.PID, "-d", "10ms", "--no-lines")
	target.Send("calls")
	expect(t, target.Line(), "^epoll_wait returned 1$")
}

// Each kind of instruction that depends on its address has to be carried out in another way.
func (p platform) probeOnEveryInstruction(t *testing.T) {
	args := []any{"--breakpoints=auto", "--format", "folded"}
	image, _ := os.ReadFile(p.program(t, "subject"))
	start, size := functionInFile(t, p.program(t, "subject"), "mix")
	for code, at, ok := image[start:start+size], uint64(0), true; ok && at < uint64(len(code)); {
		args = append(args, fmt.Sprintf("mix+%d", at))
		at, ok = isa.For(p.arch).Boundary(code, at+1)
	}
	alone := testprog.Run(t, testprog.Command(p.program(t, "subject"), "mixes"))
	if printed, text := p.trace(t, "mixes", args...); printed != alone.Stdout || count(testprog.Folded(t, text), "mix") < len(args) {
		t.Errorf("alone: %s\nprobed: %s\n%s", alone.Stdout, printed, text)
	}
}
