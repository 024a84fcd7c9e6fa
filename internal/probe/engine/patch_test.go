package engine_test

import (
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/fpstack/fpstack/internal/probe/isa"
	"github.com/fpstack/fpstack/internal/procfs"
	"github.com/fpstack/fpstack/internal/testprog"
)

func unwinds(t *testing.T, flags ...string) string {
	testprog.Slow(t)
	t.Parallel()
	return testprog.Compile(t, "c++", "trace/unwinds.cc", append([]string{"-O2", "-g"}, flags...)...)
}

func hasHandler(pid int) bool {
	maps, _ := os.ReadFile(procfs.Path(pid) + "/maps")
	return strings.Contains(string(maps), "/memfd:fpstack")
}

var kills = flag.Int("kills", 3, "kill all of fpstack's processes this many times, at random moments")

// The subject's threads are hitting probes, forking, executing, loading libraries and taking signals all the while.
func TestATargetOutlivesAllOurProcessesAndALaterRunCleansUp(t *testing.T) {
	testprog.Slow(t)
	eachBuild(t, outlivesKills)
}

func outlivesKills(t *testing.T, b build) {
	p := b.start(t, "alarms", "spin", "churn")
	before := code(t, p.PID)
	for round := range *kills {
		command := []any{"trace", "--wait", "site_* r=ret", "pick", "usdt:subject:typed", "mark:*", "plugin_*"}
		if round%3 == 2 {
			command = []any{"heap"}
		}
		cmd := testprog.FpstackCommand(t, append(command, "-o", os.DevNull, "--no-lines", "-p", p.PID, "--follow="+strconv.FormatBool(round%2 == 0))...)
		cmd.Stderr = io.Discard
		front := testprog.Spawn(t, cmd)
		var helper int
		testprog.Eventually(t, "it attaches", func() bool { helper = tracerOf(p.PID); return helper != 0 })
		time.Sleep(rand.N(time.Millisecond << rand.N(9))) // as often while it arms as afterwards
		_, _ = syscall.Kill(helper, syscall.SIGKILL), syscall.Kill(front.PID, syscall.SIGKILL)
		testprog.Wait(cmd)
		awaitExit(t, helper)
		if printed := play(p, "calls", "markers", "forks"); printed != "" {
			t.Fatalf("after %d kills: %s", round+1, printed)
		}
	}
	// The idle mapping stays if one of these threads cannot be proved to be outside it.
	killAndCleanUp(t, b, p)
	if *kills <= 3 {
		wantSameInstructions(t, before, code(t, p.PID))
	}
}

func TestALaterRunUnmapsTheHandlerOfOneThatWasKilled(t *testing.T) {
	eachBuild(t, func(t *testing.T, b build) {
		p := b.start(t)
		killAndCleanUp(t, b, p)
		if hasHandler(p.PID) {
			t.Error("it is still mapped")
		}
	})
}

// killAndCleanUp has one run leave all that there can be, and the next take it out.
func killAndCleanUp(t *testing.T, b build, p *testprog.Program) {
	t.Helper()
	killHelper(attach(t, p.PID, everyKind[:4]...), p.PID)
	if play(p, "calls", "markers", "forks", "state") != "semaphore 1\n" || !hasHandler(p.PID) {
		t.Fatal("nothing was left")
	}
	attach(t, p.PID, "site_add", "mark:*").end()
	if state := play(p, "calls", "state"); state != "semaphore 0\n" || marker(t, b, p.PID) != 0 {
		t.Errorf("%smarker %#x", state, marker(t, b, p.PID))
	}
}

// wantSameInstructions allows for the bytes at the end of a page of code, where a run that is killed may leave some.
func wantSameInstructions(t *testing.T, before, after string) {
	if len(after) < len(before) {
		t.Fatal("some code is gone")
	}
	for page := range slices.Chunk([]byte(before), 4096) {
		if !strings.Contains(after, strings.TrimRight(string(page), "\x00")) {
			t.Fatalf("the page of code that began with %x has changed", page[:16])
		}
	}
}

func TestSignalsFindTheThreadInTheProgramAndEveryHitCountsOnce(t *testing.T) {
	program := unwinds(t)
	for _, probe := range []string{"hot", "hot n=arg1:s64 if n < 0", "hot r=ret"} {
		r := launch(t, nil, program+" storm", probe)
		var calls, ticks, lost int
		_, _ = fmt.Sscan(r.Stdout, &calls, &ticks, &lost)
		want := map[string]int{"storm;hot": calls, "on_tick;hot": ticks}
		if strings.Contains(probe, " if ") {
			want["storm;hot"] = 0
			if !strings.Contains(r.Stderr, fmt.Sprintf("; %d more filtered out", calls)) {
				t.Errorf("%d calls: %s", calls, r.Stderr)
			}
		}
		r.want(t, want)
		// A return's jump may cover several instructions, and a backtrace ends between two of those.
		if lost > 0 && !strings.Contains(probe, "ret") || strings.Contains(r.Stderr, "breakpoint") {
			t.Errorf("%s: %d of %d backtraces ended short\n%s", probe, lost, ticks, r.Stderr)
		}
	}
}

func TestAMovedInstructionFaultsInItsOwnPlace(t *testing.T) {
	launch(t, nil, unwinds(t)+" faults", "loads").want(t, map[string]int{"loads": 3})
}

func TestNoJumpCoversWhereASignalHandlerWillReturn(t *testing.T) {
	for _, program := range []string{unwinds(t), testprog.C(t, "trace/switched.c")} {
		p := testprog.Start(t, program, "interrupted")
		tr := attach(t, p.PID, "loads")
		p.Send("")
		p.Expect("done")
		if r := tr.end(); !strings.Contains(r.output, "loads ") {
			t.Errorf("%+v", r)
		}
	}
}

func TestAProgramThatAsksForAShadowStackIsRefused(t *testing.T) {
	t.Parallel()
	cmd := testprog.FpstackCommand(t, "trace", "site_add", "--", build{}.subject(t), "calls", "state")
	cmd.Env = append(cmd.Env, "GLIBC_TUNABLES=glibc.cpu.hwcaps=SHSTK")
	if r := testprog.Run(t, cmd); r.Status != 125 || r.Stdout != "semaphore 0\n" || !strings.Contains(r.Stderr, "it has a shadow stack; --breakpoints") {
		t.Errorf("%+v", r)
	}
}

func TestATraceMayEndBetweenAMarkersTestAndItsCall(t *testing.T) {
	eachWay(t, func(t *testing.T, b build, breakpoints string) {
		p := b.start(t)
		tr := attach(t, p.PID, "mark:sleepy", breakpoints)
		p.Send("sleepy")
		p.Expect("dozing")
		tr.end()
		p.Send("on")
		p.Expect("done")
	})
}

func TestReturns(t *testing.T) {
	for name, flags := range map[string][2]string{"patches": {"-O2", "never"}, "unoptimised": {"-O0", "never"}, "breakpoints": {"-O2", "always"}} {
		t.Run(name, func(t *testing.T) {
			program, breakpoints := unwinds(t, flags[0]), "--breakpoints="+flags[1]
			const plays = " recursion tail escapes backtrace cancels"
			alone := testprog.Run(t, testprog.Command(program, strings.Fields(plays)...))
			r := launch(t, nil, program+plays, breakpoints, "--events", "fibonacci n=arg1:s64 ret", "first ret", "last ret", "risky n=arg1:s64 ret", "depth d=ret:s32 if d < 0", "blocks ret")
			r.wantEvents(t,
				`fibonacci {"n":1,"ret":1}`, `fibonacci {"n":0,"ret":0}`, `fibonacci {"n":2,"ret":1}`, `fibonacci {"n":1,"ret":1}`, `fibonacci {"n":3,"ret":2}`,
				`last {"ret":42}`, `first {"ret":42}`,
				`risky {"n":0,"ret":10}`, `risky {"n":1,"ret":null}`, `risky {"n":3,"ret":13}`, `risky {"n":2,"ret":null}`, `risky {"n":4,"ret":14}`,
				`blocks {"ret":null}`)
			if r.Stdout != alone.Stdout || !strings.Contains(r.Stderr, "3 calls not seen to return") {
				t.Errorf("alone: %s\nprobed: %+v", alone.Stdout, r.Result)
			}
		})
	}
}

func TestDurations(t *testing.T) {
	command := unwinds(t) + " lookups"
	// A quick call may be slow on a busy machine, so only the slow one is looked for.
	r := launch(t, nil, command, "--events", "lookup key=arg1:string r=ret if duration > 299ms", "syscall:*nanosleep ret if duration > 299ms")
	events := r.events(t)
	if last := events[len(events)-1]; !strings.HasPrefix(string(last.Args), `{"key":"the slow one","r":12,`) || *last.Duration < 300*time.Millisecond ||
		!strings.HasPrefix(testprog.Functions(last.Frames), "lookup slow main") || !strings.HasPrefix(events[len(events)-2].Probe, "syscall:") || len(events) > 10 {
		t.Errorf("%+v", r)
	}
	r = launch(t, nil, command, "lookup", "--sum", "duration")
	const want = `(?s)Count +Median +p99 +Maximum +Total.* 100 +[\d.]+ [nµ]s .* lookup\n.*Histogram.*Slowest calls of lookup\n.* m?s  lookup ← slow`
	if !regexp.MustCompile(want).MatchString(r.Stderr) || !regexp.MustCompile(`slow;lookup \d{9,}\n`).MatchString(r.output) {
		t.Errorf("%+v", r)
	}
}

func TestGoReturnsOnStacksThatMove(t *testing.T) {
	testprog.Slow(t)
	t.Parallel()
	p := testprog.Start(t, testprog.Go(t, "./testdata/trace/goroutines", "-ldflags="))
	play(p, "")
	tr := attach(t, p.PID, "main.descend ret", "--sum", "ret")
	play(p, "", "", "")
	tr.end().want(t, map[string]int{"main.descend": 3 * 4 * 22100})
	play(p, "")
}

func TestGoRecoversFromFaultsInMovedInstructionsWithUsAndWithout(t *testing.T) {
	testprog.Slow(t)
	t.Parallel()
	p := testprog.Start(t, testprog.Go(t, "./testdata/trace/panics", "-ldflags="))
	alone := play(p, "")
	probes := []any{"main.load", "main.same ret"}
	tr := attach(t, p.PID, probes...)
	probed := play(p, "", "")
	tr.end().want(t, map[string]int{"main.load": 4, "main.same": 4})
	tr = attach(t, p.PID, probes...)
	play(p, "")
	killHelper(tr, p.PID)
	if abandoned := play(p, ""); probed != alone+alone || abandoned != alone || !strings.Contains(alone, "nil pointer dereference; whole true") {
		t.Errorf("alone: %sprobed: %sabandoned: %s", alone, probed, abandoned)
	}
}

func TestAPlaceThatNeedsABreakpointIsRefusedByName(t *testing.T) {
	testprog.Slow(t)
	t.Parallel()
	p := testprog.Start(t, testprog.Go(t, "./testdata/trace/panics", "-ldflags="))
	const want = "cannot probe runtime.futex.abi0: a goroutine may have no room on its stack there; --breakpoints auto allows"
	if r := testprog.Fpstack(t, "trace", "runtime.futex", "-p", p.PID); r.Status != 1 || !strings.Contains(r.Stderr, want) {
		t.Errorf("%+v", r)
	}
	r := testprog.Fpstack(t, "trace", "runtime.futex*", "-d", "10ms", "-p", p.PID)
	if r.Status != 0 || !regexp.MustCompile(`not probed: runtime.futex.*no room.*\n.*--breakpoints auto`).MatchString(r.Stdout) {
		t.Errorf("%+v", r)
	}
}

func TestTimesAreRightInATimeNamespace(t *testing.T) {
	testprog.NeedRoot(t)
	if _, err := os.Stat("/proc/self/ns/time"); err != nil {
		t.Skip("this kernel has no time namespaces")
	}
	file, args := outputFlags(t, []any{"--events", "lookup ret if duration > 299ms", "--", testprog.Need(t, "unshare"), "--time", "--monotonic=100000", "--fork", unwinds(t), "lookups"})
	cmd := testprog.FpstackCommand(t, args...)
	cmd.SysProcAttr.Credential = nil
	r := result{Result: testprog.Run(t, cmd), output: string(testprog.ReadFile(t, file))}
	if strings.Contains(r.Stderr, "unshare failed") {
		testprog.Missing(t, "a time namespace is not allowed")
	}
	events := r.events(t)
	if len(events) == 0 || time.Since(events[0].Time).Abs() > time.Hour || *events[0].Duration > time.Hour || strings.Contains(r.Stderr, "breakpoint") {
		t.Errorf("%+v", r)
	}
}

func TestGoIsPatchedPastTheEntryOfAFunction(t *testing.T) {
	testprog.Slow(t)
	t.Parallel()
	program := testprog.Go(t, "./testdata/trace/goroutines", "-ldflags=")
	_, arch, body := symbol(t, program, "main.descend")
	place := fmt.Sprintf("main.descend+%d", isa.For(arch).GoStackCheck(body))
	p := testprog.Start(t, program)
	tr := attach(t, p.PID, place)
	play(p, "")
	tr.end().want(t, map[string]int{"main.descend": 4 * 50})
}
