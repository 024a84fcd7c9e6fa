package endtoend_test

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/fpstack/fpstack/internal/procfs"
	"github.com/fpstack/fpstack/internal/testprog"
)

func TestSharesAreTrue(t *testing.T) {
	testprog.Slow(t)
	program := testprog.C(t, "sampler/shares.c")
	for _, c := range []struct {
		mode    string
		oneCore bool
	}{{"split", false}, {"periodic", false}, {"bursts", false}, {"crowd", false}, {"split", true}, {"bursts", true}} {
		t.Run(fmt.Sprint(c.mode, " on one core ", c.oneCore), func(t *testing.T) {
			checkShares(t, program, c.mode, c.oneCore)
		})
	}
}

func checkShares(t *testing.T, program, mode string, oneCore bool) {
	path := filepath.Join(testprog.TempDir(t), "out.folded")
	cmd := testprog.FpstackCommand(t, "-F", 997, "--no-lines", "-o", path, "--", program, mode, 800)
	if oneCore {
		testprog.Pin(t, 0, cmd)
	}
	result := succeed(t, cmd)
	var heavy, light float64
	if _, err := fmt.Sscan(result.Stdout, &heavy, &light); err != nil {
		t.Fatal(err)
	}
	text, _ := os.ReadFile(path)
	profile := testprog.Folded(t, string(text))
	gotHeavy, gotLight := float64(samplesIn(profile, "heavy")), float64(samplesIn(profile, "light"))
	want, got := light/(heavy+light), gotLight/(gotHeavy+gotLight)
	// On a busy machine fewer samples stand for the same time.
	samples := float64(number(result.Stderr, `(\d+) samples in`))
	if strings.Contains(result.Stderr, "weighted to count") {
		samples /= 2 // and their unequal weights add to the error
	}
	allowed := 0.01 + 5*math.Sqrt(want*(1-want)/samples)
	t.Logf("light: %.1f%% of the samples, %.1f%% ± %.1f of the time; %.0f ms of %.0f ms; %s",
		100*got, 100*want, 100*allowed, gotHeavy+gotLight, heavy+light, result.Stderr)
	if mode == "crowd" && runtime.NumCPU() <= 2 && !strings.Contains(result.Stderr, "short of CPUs") {
		t.Error("the summary does not say that the threads waited for CPUs")
	}
	if total := (gotHeavy + gotLight) / (heavy + light); math.Abs(total-1) > 0.1+5/math.Sqrt(samples) {
		t.Errorf("the samples stand for %.0f%% of the CPU time", 100*total)
	}
	if math.Abs(got-want) > allowed {
		t.Error("the shares are off")
	}
}

func TestSystemCallsDoNotDrawTheSamples(t *testing.T) {
	testprog.Slow(t)
	// The call takes a small part of the time, but the delay of a stop from another CPU would reach it.
	testprog.Pin(t, 1, testprog.Command("true"))
	profile, result := foldedProfile(t, "-F", 1000, "--", testprog.C(t, "sampler/chatty.c"), 2000, 500)
	if compute, call := samplesIn(profile, "compute"), samplesIn(profile, "getppid"); compute < call {
		t.Errorf("%d samples in the work and %d in the call: %+v", compute, call, result)
	}
}

func TestSystemCallsDoNotDrawTheSamplesFromAnotherCPU(t *testing.T) {
	testprog.Slow(t)
	p := testprog.Spawn(t, testprog.Pin(t, 0, testprog.Command(testprog.C(t, "sampler/chatty.c"), "2000", "100000")))
	before, _ := procfs.ReadStat(p.PID)
	result := succeed(t, pinned(t, "record", "-p", p.PID, "-F", 500, "-d", "2s", "--no-lines", "--format", "folded"))
	after, _ := procfs.ReadStat(p.PID)
	profile := testprog.Folded(t, result.Stdout)
	const period, slack = 2 * time.Millisecond, 60 * time.Millisecond
	inCalls, system := time.Duration(samplesIn(profile, "getppid"))*period, after.System-before.System
	if samplesIn(profile, "main") == 0 || inCalls > system+slack {
		t.Errorf("%v in the call, and the kernel counts %v: %+v", inCalls, system, result)
	}
}

func TestWallModeCountsEveryThreadAlike(t *testing.T) {
	p := awkward(t, "plain")
	rest := wholeIn(settled(t, p.PID, "spin", "rest"), "rest")[0].TID
	p.AwaitBlocked(2)
	schedstat := func() string {
		text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/task/%d/schedstat", p.PID, rest))
		return string(text)
	}
	before := schedstat()
	profile, result := foldedProfile(t, "-p", p.PID, "-d", "300ms", "-F", 500, "--mode", "wall", "--by", "state")
	if n := samplesIn(profile, "rest"); n == 0 || samplesIn(profile, "spin") != n || samplesIn(profile, "main") != n {
		t.Errorf("%+v\n%v", result, profile)
	}
	if samplesIn(profile, "[sleeping in read]") != samplesIn(profile, "main") {
		t.Errorf("the waits have no state: %v", profile)
	}
	if schedstat() != before {
		t.Error("an idle thread was woken")
	}
	if profile, _ = foldedProfile(t, "-p", p.PID, "-d", "100ms", "--mode", "wall", "--thread", rest); len(profile) != 1 || samplesIn(profile, "rest") == 0 {
		t.Errorf("with --thread: %v", profile)
	}
	if _, result := foldedProfile(t, "-p", p.PID, "-d", "100ms", "--mode", "wall", "--thread", "absent"); !strings.Contains(result.Stderr, "no thread matches --thread absent") {
		t.Errorf("with a --thread that matches nothing: %+v", result)
	}
}

func TestIdleProgramShowsWhereItWaited(t *testing.T) {
	p := awkward(t, "many", "3")
	p.AwaitBlocked(3)
	result := succeed(t, testprog.FpstackCommand(t, "record", "-p", p.PID, "-d", "400ms", "--no-lines"))
	for _, want := range []string{"mostly waited", "rest", "no thread was paused"} {
		if !strings.Contains(result.Stdout, want) {
			t.Errorf("no %q in:\n%s", want, result.Stdout)
		}
	}
}

func TestFallingBehindIsWeightedAndSaid(t *testing.T) {
	testprog.Slow(t)
	profile, result := foldedProfile(t, "-F", 100_000, "--mode", "wall", "-d", "200ms", "--", testprog.C(t, "sampler/shares.c"), "split", 300)
	const slots = 20_000
	if n := samplesIn(profile, "main"); !strings.Contains(result.Stderr, "could not keep up") || n < 2*number(result.Stderr, `(\d+) samples in`) || n > 10*slots {
		t.Errorf("%d of %d periods: %+v", n, slots, result)
	}
}

func TestChildrenAndExecutedProgramsAreSampled(t *testing.T) {
	testprog.Slow(t)
	script := fmt.Sprintf("%s split %[3]d & %[2]s 20000 %[3]d; wait", testprog.C(t, "sampler/shares.c"), testprog.C(t, "sampler/chatty.c"), testprog.Stretched(150))
	for _, how := range []string{"--stop=auto", "--no-attach"} {
		profile, result := foldedProfile(t, how, "-F", 500, "--", "sh", "-c", script)
		if samplesIn(profile, "heavy") == 0 || samplesIn(profile, "compute") == 0 || samplesIn(profile, "_start") == 0 {
			t.Errorf("%s: %+v\n%v", how, result, profile)
		}
	}
}
