package endtoend_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/fpstack/fpstack/internal/procfs"
	"github.com/fpstack/fpstack/internal/testprog"
)

func moments(t *testing.T) string { return testprog.C(t, "sampler/moments.c", "-ldl") }

func TestALibraryIsNotNamedAsTheOneThatTookItsAddress(t *testing.T) {
	testprog.Slow(t)
	for _, id := range []string{"sha1", "none"} {
		library := func(name string) string {
			return testprog.C(t, "sampler/library.c", "-shared", "-fPIC", "-DNAME="+name, "-Wl,--build-id="+id)
		}
		profile, result := foldedProfile(t, "-F", 2000, "--", moments(t), "libraries", testprog.Stretched(600), library("alpha"), library("beta"))
		for line, count := range profile {
			if strings.Contains(line, "via_alpha;") && strings.HasSuffix(line, ";beta") || strings.Contains(line, "via_beta;") && strings.HasSuffix(line, ";alpha") {
				t.Errorf("build ID %s: %s %d", id, line, count)
			}
		}
		if samplesIn(profile, "alpha") == 0 || samplesIn(profile, "beta") == 0 {
			t.Errorf("build ID %s: %+v\n%v", id, result, profile)
		}
	}
}

func TestAThreadThatWaitsForACPUIsNotChargedToItsCall(t *testing.T) {
	testprog.Slow(t)
	path := filepath.Join(testprog.TempDir(t), "out.folded")
	// On one CPU, one of the two is always woken and waiting.
	result := succeed(t, testprog.Pin(t, 0, testprog.FpstackCommand(t, "-F", 500, "--no-lines", "-o", path, "--", moments(t), "woken", 800)))
	text, _ := os.ReadFile(path)
	profile := testprog.Folded(t, string(text))
	if work, all := samplesIn(profile, "work"), samplesIn(profile, "partner"); work == 0 || work < all*2/3 {
		t.Errorf("%+v\n%s", result, text)
	}
}

func TestAHandlerIsNotSaidToSleep(t *testing.T) {
	testprog.Slow(t)
	profile, result := foldedProfile(t, "-F", 5000, "--mode", "wall", "--by", "state", "--", moments(t), "handler", 300)
	for line, count := range profile {
		if strings.Contains(line, "handler;[sleeping in pause]") {
			t.Errorf("%s %d", line, count)
		}
	}
	if samplesIn(profile, "handler") == 0 {
		t.Errorf("%+v\n%v", result, profile)
	}
}

func TestTimeThatCannotBeSampledIsShown(t *testing.T) {
	testprog.Slow(t)
	const milliseconds = 500
	profile, result := foldedProfile(t, "-F", 1000, "--by", "process", "--", moments(t), "brief", milliseconds)
	total := 0
	for line, count := range profile {
		total += count
		if !strings.HasPrefix(line, "moments") {
			t.Errorf("%s is under another name", line)
		}
	}
	if total < milliseconds*90/100 {
		t.Errorf("%d ms of %d: %+v\n%v", total, milliseconds, result, profile)
	}
}

func TestTimeJustAfterAStopIsCountedOnce(t *testing.T) {
	testprog.Slow(t)
	const milliseconds, perSample = 1000, 4
	profile, result := foldedProfile(t, "-F", 1000/perSample, "--no-lines", "--", moments(t), "signalled", milliseconds)
	total := 0
	for _, count := range profile {
		total += count * perSample
	}
	if total < milliseconds*90/100 || total > milliseconds*110/100 {
		t.Errorf("%d ms of %d: %+v\n%v", total, milliseconds, result, profile)
	}
}

func TestProcessesThatLiveUnderAMillisecondHaveStacks(t *testing.T) {
	testprog.Slow(t)
	const children, milliseconds = 1000, 600
	profile, result := foldedProfile(t, "-F", 1000, "--no-lines", "--", moments(t), "children", children)
	light, heavy := samplesIn(profile, "light"), samplesIn(profile, "heavy")
	t.Logf("light %d, heavy %d: %s", light, heavy, result.Stderr)
	if light+heavy < milliseconds/10 || light+heavy > milliseconds*5/4 || light == 0 || heavy <= light {
		t.Errorf("want one to three, of %d ms:\n%v", milliseconds, profile)
	}
}

func TestAStarvedProgramIsNotSaidToWait(t *testing.T) {
	testprog.Slow(t)
	program := testprog.C(t, "sampler/shares.c")
	testprog.Spawn(t, testprog.Pin(t, 0, testprog.Command(program, "split", "60000")))
	starved := testprog.Spawn(t, testprog.Pin(t, 0, testprog.Command("nice", "-n", "19", program, "split", "60000")))
	testprog.Eventually(t, "it has been executed", func() bool {
		stat, _ := procfs.ReadStat(starved.PID)
		return strings.HasPrefix(stat.Name, "shares")
	})
	_, result := foldedProfile(t, "-p", starved.PID, "-d", "600ms")
	if strings.Contains(result.Stderr, "mostly waited") || !strings.Contains(result.Stderr, "short of CPUs") {
		t.Errorf("%+v", result)
	}
}

func TestMoreProcessesThanDescriptors(t *testing.T) {
	testprog.Slow(t)
	testprog.NeedNoYama(t)
	const children = 300
	p := testprog.Start(t, moments(t), "family", "0")
	run := func(args string) string {
		return succeed(t, testprog.Command("/bin/sh", "-c", fmt.Sprintf("ulimit -n 64; exec %s %s -f -p %d --no-lines", testprog.Binary(t), args, p.PID))).Stdout
	}
	testprog.Eventually(t, "the children wait", func() bool {
		return !slices.ContainsFunc(procfs.Descendants([]int{p.PID}), func(pid int) bool { return procfs.ReadState(pid) != 'S' })
	})
	if text := run("dump --format json"); strings.Count(text, `"function":"await"`) != children {
		t.Errorf("the dump is:\n%.2000s", text)
	}
	profile := testprog.Folded(t, run("record -d 500ms --mode wall --format folded"))
	if main, waiting := samplesIn(profile, "main"), samplesIn(profile, "await"); waiting == 0 || waiting != children*(main-waiting) {
		t.Errorf("the profile is %v", profile)
	}
}
