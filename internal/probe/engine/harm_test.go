package engine_test

import (
	"flag"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/fpstack/fpstack/internal/procfs"
	"github.com/fpstack/fpstack/internal/testprog"
	"github.com/fpstack/fpstack/internal/tracee"
)

var everyKind = []any{"site_*", "pick", "usdt:subject:typed", "mark:*", "syscall:getppid"}

// marker reads the pointer of mark:bare.
func marker(t *testing.T, b build, pid int) uint64 {
	s, arch, _ := symbol(t, b.subject(t), "__mark_bare_")
	maps, _ := os.ReadFile(procfs.Path(pid) + "/maps")
	for _, m := range procfs.ParseMaps(maps) {
		if m.Path == b.subject(t) {
			return arch.Word(memory(t, pid, m.Start+s.Value, s.Size))
		}
	}
	t.Fatalf("process %d has died", pid)
	return 0
}

func wantUntouched(t *testing.T, b build, p *testprog.Program, pid int, before string) {
	t.Helper()
	if state := play(p, "calls", "markers", "forks", "state"); state != "semaphore 0\n" || marker(t, b, pid) != 0 {
		t.Errorf("%smarker %#x", state, marker(t, b, pid))
	}
	if code(t, pid) != before || tracerOf(pid) != 0 {
		t.Error("the code has changed, or the process is still traced")
	}
}

// The subject's threads are hitting probes, forking and starting threads all the while.
func TestAllIsPutBackHoweverTheFrontEndDies(t *testing.T) {
	testprog.Slow(t)
	eachWay(t, func(t *testing.T, b build, breakpoints string) {
		p := b.start(t, "spin")
		before := code(t, p.PID)
		for _, signal := range share([]syscall.Signal{syscall.SIGKILL, syscall.SIGINT, syscall.SIGHUP, syscall.SIGABRT}, b, breakpoints) {
			tr := attach(t, p.PID, append(everyKind[:4:4], breakpoints, "--follow="+strconv.FormatBool(signal%2 == 0))...)
			helper := tracerOf(p.PID)
			if play(p, "state") != "semaphore 1\n" || marker(t, b, p.PID) == 0 || code(t, p.PID) == before {
				t.Fatal("the probes have changed nothing")
			}
			_ = syscall.Kill(-tr.PID, signal)
			awaitExit(t, helper)
			wantUntouched(t, b, p, p.PID, before)
		}
	})
}

func TestAllIsPutBackWhenTheHelperIsToldToEnd(t *testing.T) {
	t.Parallel()
	b := build{}
	p := b.start(t)
	before := code(t, p.PID)
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGABRT, syscall.SIGSEGV} {
		tr := attach(t, p.PID, everyKind...)
		_ = syscall.Kill(tracerOf(p.PID), signal)
		tr.Expect("fpstack: cost to the target")
		wantUntouched(t, b, p, p.PID, before)
	}
}

func TestChildrenSurviveWhenDescriptorsRunOut(t *testing.T) {
	t.Parallel()
	r := testprog.Run(t, testprog.Command("/bin/sh", "-c", `ulimit -n 100; exec "$@"`, "sh",
		testprog.Binary(t), "trace", "site_empty", "--no-lines", "--breakpoints=software", "--", build{}.subject(t), "crowds"))
	if r.Status != 0 || !strings.Contains(r.Stderr, "ulimit -n") {
		t.Errorf("%+v", r)
	}
}

// The helper is held until every thread has forked, so that it hears of more children than it has descriptors for.
func TestChildrenSurviveWhenManyComeAtOnceAndDescriptorsRunOut(t *testing.T) {
	t.Parallel()
	const throng = 40
	for _, breakpoints := range []string{"--breakpoints=software", "--breakpoints=never"} {
		p := build{}.start(t, "throng")
		p.AwaitBlocked(throng + 1)
		before := code(t, p.PID)
		tr := attachAfter(t, "ulimit -n 64", p.PID, "site_empty", "--follow", breakpoints)
		helper := tracerOf(p.PID)
		p.AwaitBlocked(throng + 1)
		_ = syscall.Kill(helper, syscall.SIGSTOP)
		testprog.Eventually(t, "the helper stops", func() bool { return testprog.State(helper, helper) == 'T' })
		p.Send("throng_forks")
		testprog.Eventually(t, "all have forked", func() bool { return len(procfs.Descendants([]int{p.PID})) == throng })
		_ = syscall.Kill(helper, syscall.SIGCONT)
		p.Expect("done")
		tr.Expect("fpstack: the trace ends here")
		testprog.Wait(tr.Cmd)
		if code(t, p.PID) != before {
			t.Error("the code has changed")
		}
	}
}

var soak = flag.Int("soak", 0, "kill this many front ends at random moments, for each kind of target")

func TestSoak(t *testing.T) {
	if *soak == 0 {
		t.Skip("it runs with -soak N")
	}
	eachWay(t, func(t *testing.T, b build, breakpoints string) {
		for _, action := range []string{"calls", "handle", "ignore"} {
			p := b.start(t, action, "spin", "churn")
			before, traps := code(t, p.PID), strings.Fields(play(p, "traps"))[1]
			for round := range *soak {
				cmd := testprog.FpstackCommand(t, slices.Concat([]any{"trace", "-o", "/dev/null", "--no-lines", "-p", p.PID},
					everyKind[:4+round%5/4], []any{breakpoints, "--wait", "plugin_*", "malloc", "--follow=" + strconv.FormatBool(round%2 == 0)})...)
				cmd.Stderr = io.Discard
				front := testprog.Spawn(t, cmd)
				testprog.Eventually(t, "it attaches", func() bool { return tracerOf(p.PID) != 0 })
				helper := tracerOf(p.PID)
				time.Sleep(rand.N(200 * time.Millisecond))
				_ = syscall.Kill(-front.PID, syscall.SIGKILL)
				awaitExit(t, helper)
				wantUntouched(t, b, p, p.PID, before)
				if strings.Fields(play(p, "traps"))[1] != traps {
					t.Fatalf("SIGTRAP is no longer %s", traps)
				}
			}
			_ = syscall.Kill(-p.PID, syscall.SIGKILL)
		}
	})
}

func TestAThreadInUninterruptibleSleepIsWaitedFor(t *testing.T) {
	eachWay(t, func(t *testing.T, b build, breakpoints string) {
		p := b.start(t)
		before := code(t, p.PID)
		tr := attach(t, p.PID, breakpoints, "site_add")
		helper := tracerOf(p.PID)
		p.Send("lingers")
		child, _ := strconv.Atoi(p.Expect("child"))
		_ = syscall.Kill(tr.PID, syscall.SIGKILL)
		testprog.Eventually(t, "the others are let go", func() bool { return tracerOf(p.PID)+tracerOf(child) == 0 })
		_ = syscall.Kill(child, syscall.SIGUSR1)
		p.Expect("woken")
		awaitExit(t, helper)
		if code(t, p.PID) != before {
			t.Error("the code has changed")
		}
	})
}

// The child was there before the probes, and is in the same memory.
func TestAnEarlierVforkChildSurvives(t *testing.T) {
	testprog.NeedNoYama(t)
	t.Parallel()
	p := build{}.start(t)
	p.Send("lingers")
	child, _ := strconv.Atoi(p.Expect("child"))
	tr := attach(t, p.PID, "--breakpoints=software", "site_add")
	_ = syscall.Kill(child, syscall.SIGUSR1)
	p.Expect("woken")
	tr.end().want(t, map[string]int{"site_add": calls})
}

// Another tracer stands for whatever keeps us from the child, as Yama may.
func TestNothingIsArmedUnderAVforkChildThatCannotBeTraced(t *testing.T) {
	testprog.NeedNoYama(t)
	t.Parallel()
	p := build{}.start(t)
	p.Send("lingers")
	child, _ := strconv.Atoi(p.Expect("child"))
	seized, release := make(chan error), make(chan struct{})
	go tracee.OnOwnThread(func(*tracee.Thread) {
		seized <- tracee.Seize(child, 0)
		<-release
	})
	if err := <-seized; err != nil {
		t.Fatal(err)
	}
	got := testprog.Fpstack(t, "trace", "--breakpoints=software", "site_add", "-d", "100ms", "-p", p.PID)
	close(release)
	if got.Status == 0 || !strings.Contains(got.Stderr, "after a vfork") {
		t.Errorf("%+v", got)
	}
	testprog.Eventually(t, "the child is free", func() bool { return tracerOf(child) == 0 })
	_ = syscall.Kill(child, syscall.SIGUSR1)
	p.Expect("woken")
}

func TestAProcessWhoseMainThreadHasEnded(t *testing.T) {
	t.Parallel()
	p := build{}.start(t)
	for _, plays := range [][]string{{"beheads", "calls"}, {"forks", "calls"}} {
		tr := attach(t, p.PID, "site_*")
		play(p, plays...)
		tr.end().want(t, map[string]int{"site_add": calls})
	}
	play(p, "calls")
}

// This is the control for the patches' tests, and the risk that remains.
func TestATargetWithBreakpointsDiesIfTheHelperIsKilled(t *testing.T) {
	eachWay(t, func(t *testing.T, b build, breakpoints string) {
		if b.isPatched(breakpoints) {
			return
		}
		p := b.start(t)
		killHelper(attach(t, p.PID, breakpoints, "site_add"), p.PID)
		p.Send("calls")
		if status := testprog.Wait(p.Cmd); status != 128+int(syscall.SIGTRAP) {
			t.Errorf("status %d", status)
		}
	})
}

func TestACommandOutlivesAFrontEndThatIsKilled(t *testing.T) {
	t.Parallel()
	b := build{}
	untouched := code(t, b.start(t).PID)
	front := testprog.Spawn(t, testprog.FpstackCommand(t, slices.Concat([]any{"trace"}, everyKind, []any{"--", b.subject(t)})...))
	pid, _ := strconv.Atoi(front.Expect("ready"))
	play(front, "spin")
	helper := tracerOf(pid)
	// Yama's first level lets a process trace only its descendants.
	if stat, _ := procfs.ReadStat(pid); stat.Parent != helper {
		t.Errorf("the command's parent is %d, and its tracer %d", stat.Parent, helper)
	}
	if group, _ := syscall.Getpgid(pid); group != front.PID {
		t.Errorf("the command has left the process group")
	}
	_ = syscall.Kill(front.PID, syscall.SIGKILL)
	awaitExit(t, helper)
	wantUntouched(t, b, front, pid, untouched)
}

func TestACommandKeepsItsStreamsEnvironmentAndStatus(t *testing.T) {
	t.Parallel()
	script := []string{"/bin/sh", "-c", `env; ls /proc/self/fd; grep -E 'Sig(Blk|Ign)' /proc/self/status; exit 7`}
	alone := testprog.Run(t, testprog.Command(script[0], script[1:]...))
	for _, limit := range []int{0, 1} {
		traced := testprog.Fpstack(t, "trace", "malloc", "-n", limit, "--", script[0], script[1], script[2])
		if traced.Stdout != alone.Stdout || traced.Status != 7 || !strings.Contains(traced.Stderr, "cost to the target") {
			t.Errorf("alone: %+v\ntraced: %+v", alone, traced)
		}
	}
}

func TestAStoppedFrontEndHoldsNothingUp(t *testing.T) {
	t.Parallel()
	p := build{}.start(t)
	tr := attach(t, p.PID, "site_add")
	_ = syscall.Kill(-tr.PID, syscall.SIGSTOP)
	testprog.Eventually(t, "the front end stops", func() bool { return testprog.State(tr.PID, tr.PID) == 'T' })
	play(p, "calls")
	_ = syscall.Kill(-tr.PID, syscall.SIGCONT)
	tr.end().want(t, map[string]int{"site_add": calls})
}

func TestAStoppedTargetStaysStopped(t *testing.T) {
	t.Parallel()
	p := build{}.start(t, "handle")
	_ = syscall.Kill(p.PID, syscall.SIGSTOP)
	stopped := func() bool { return testprog.State(p.PID, p.PID) == 'T' }
	testprog.Eventually(t, "it stops", stopped)
	attach(t, p.PID, "pick").end()
	testprog.Eventually(t, "it is stopped again", stopped)
	tr := attach(t, p.PID, "pick")
	_ = syscall.Kill(p.PID, syscall.SIGCONT)
	play(p, "picks")
	tr.end().want(t, map[string]int{"chosen": calls})
}

func TestAFragileCallIsRepaired(t *testing.T) {
	eachWay(t, func(t *testing.T, b build, breakpoints string) {
		p := b.start(t, "epoll", "handle")
		for _, probe := range []string{"pick", "syscall:epoll*"} {
			p.AwaitBlocked(2)
			attach(t, p.PID, breakpoints, probe).end()
		}
		p.AwaitBlocked(2)
		if printed := play(p, "calls"); printed != "" {
			t.Fatal(printed)
		}
		// The control: any other stop fails the call.
		_ = syscall.Kill(p.PID, syscall.SIGSTOP)
		testprog.Eventually(t, "it stops", func() bool { return testprog.State(p.PID, p.PID) == 'T' })
		_ = syscall.Kill(p.PID, syscall.SIGCONT)
		p.Expect("epoll_wait returned -1")
	})
}

// The kernel wakes one thread for a signal, and another may take it first.
func TestAWaitThatIsWokenForNothingIsRepaired(t *testing.T) {
	t.Parallel()
	p := build{}.start(t, "epoll")
	for _, probe := range []string{"site_empty", "syscall:epoll*"} {
		p.AwaitBlocked(2)
		tr := attach(t, p.PID, probe)
		if printed := play(p, "litters"); printed != "" {
			t.Fatal(printed)
		}
		tr.end()
	}
}

// The core of one process is being written when the trace ends, and a wait's time is up meanwhile.
func TestACoreStaysWhole(t *testing.T) {
	t.Parallel()
	if pattern, _ := os.ReadFile("/proc/sys/kernel/core_pattern"); strings.ContainsAny(string(pattern), "|/@") {
		t.Skip("cores do not go to the working directory here")
	}
	const size = 64 << 20
	cmd := testprog.Command(build{}.subject(t))
	cmd.Dir = testprog.TempDir(t)
	p := testprog.Spawn(t, cmd)
	p.Expect("ready")
	play(p, "company", "swells")
	tr := attach(t, p.PID, "site_add")
	p.Send("aborts")
	p.Expect("aborting")
	testprog.Eventually(t, "the core is begun", func() bool {
		stat, err := procfs.ReadStat(p.PID)
		return stat.Dying || err != nil
	})
	_ = syscall.Kill(tr.PID, syscall.SIGINT)
	testprog.Wait(cmd)
	cores, _ := filepath.Glob(cmd.Dir + "/*")
	if core, err := os.Stat(strings.Join(cores, "")); err != nil || core.Size() < size {
		t.Errorf("the core is %+v: %v", core, err)
	}
}

func TestATimedWaitThatIsRepairedStillEnds(t *testing.T) {
	t.Parallel()
	p := build{}.start(t)
	tr := attach(t, p.PID, "--events", "syscall:epoll_*wait ret")
	p.Send("naps")
	p.Expect("napping")
	done := make(chan struct{})
	go func() {
		for {
			select {
			case <-done:
				return
			case <-time.After(20 * time.Millisecond):
				_ = syscall.Kill(p.PID, syscall.SIGWINCH) // which it ignores
			}
		}
	}()
	p.Expect("done")
	close(done)
	if events := tr.end().events(t); len(events) != 1 || string(events[0].Args) != `{"ret":0}` {
		t.Errorf("%+v", events)
	}
}

func TestAttachingWhileAnotherThreadExecs(t *testing.T) {
	testprog.NeedNoYama(t)
	t.Parallel()
	p := build{}.start(t)
	p.Send("restless")
	for range 5 {
		r := testprog.Fpstack(t, "trace", "site_empty", "--wait", "--no-lines", "-n", 2, "-p", p.PID)
		if r.Status != 0 && !strings.Contains(r.Stderr, "executed another program") {
			t.Errorf("%+v", r)
		}
	}
	if state := testprog.State(p.PID, p.PID); tracerOf(p.PID) != 0 || state == 't' || state == 'T' {
		t.Errorf("its state is %c", state)
	}
}

func TestChildrenOfAnUndumpableProcessSurvive(t *testing.T) {
	t.Parallel()
	r := build{}.launch(t, "calls secretive forks calls", "site_*")
	r.want(t, map[string]int{"site_branch": calls})
	if !strings.Contains(r.Stderr, "undumpable") {
		t.Error(r.Stderr)
	}
}

func needHardware(t *testing.T) {
	if r := (build{}).launch(t, "state", "site_add", "--breakpoints=always"); !strings.Contains(r.Stderr, "1 hardware") {
		t.Skip("this machine's debug registers do not work") // a fact of the machine, which no package mends
	}
}

func TestHardwareAloneChangesNoCode(t *testing.T) {
	t.Parallel()
	needHardware(t)
	b := build{}
	p := b.start(t)
	before := code(t, p.PID)
	tr := attach(t, p.PID, "--breakpoints=hardware", "site_add", "site_branch", "site_empty", "site_frame")
	play(p, "race", "plugin")
	if code(t, p.PID) != before && runtime.GOARCH == "amd64" {
		t.Error("the code has changed")
	}
	tr.end().want(t, map[string]int{"site_add": threads * calls, "site_frame": threads * calls})
}

func TestDebugRegistersThatAreTakenAreDoneWithout(t *testing.T) {
	t.Parallel()
	needHardware(t)
	b := build{}
	p := b.start(t, "company")
	if play(p, "hogs") == "0\n" {
		t.Skip("this machine has no debug registers for perf_event_open")
	}
	before := code(t, p.PID)
	tr := attach(t, p.PID, "site_add", "--breakpoints=always")
	play(p, "calls", "race")
	r := tr.end()
	r.want(t, map[string]int{"site_add": (1 + threads) * calls})
	if !strings.Contains(r.Stderr, "0 hardware, 1 software") {
		t.Error(r.Stderr)
	}
	if runtime.GOARCH == "amd64" {
		// A trap there would be in an operand.
		tr = attach(t, p.PID, "undecodable+4", "--breakpoints=auto")
		play(p, "obscure")
		tr.end()
	}
	wantUntouched(t, b, p, p.PID, before)
}
