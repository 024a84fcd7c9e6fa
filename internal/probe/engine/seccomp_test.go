package engine_test

import (
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/fpstack/fpstack/internal/testprog"
)

func TestAFilterOfItsOwnGetsBreakpointsIfTheyAreAllowedAndThatIsSaid(t *testing.T) {
	testprog.Slow(t)
	t.Parallel()
	b := build{}
	r := b.launch(t, "calls markers sandbox calls markers", "site_add", "mark:bare", "--breakpoints=auto")
	r.want(t, map[string]int{"site_add": 2 * calls, "mark:bare": 2})
	if !strings.Contains(r.Stderr, "since it has a seccomp filter") {
		t.Error(r.Stderr)
	}
}

func TestAFilterThatCannotBeReadIsRefusedUnlessABreakpointMayKill(t *testing.T) {
	t.Parallel()
	p := build{}.start(t, "confine")
	before := code(t, p.PID)
	r := testprog.Fpstack(t, "trace", "site_add", "-p", p.PID)
	if r.Status != 1 || !strings.Contains(r.Stderr, "seccomp") || !strings.Contains(r.Stderr, "--breakpoints auto") || code(t, p.PID) != before {
		t.Errorf("%+v", r)
	}
	play(p, "calls")

	// The control.
	killHelper(attach(t, p.PID, "site_add", "--breakpoints=auto"), p.PID)
	p.Send("calls")
	if status := testprog.Wait(p.Cmd); status != 128+int(syscall.SIGTRAP) {
		t.Errorf("status %d", status)
	}
}

func TestRootReadsAFilter(t *testing.T) {
	testprog.NeedRoot(t)
	if status, _ := os.ReadFile("/proc/self/status"); !strings.Contains(string(status), "Seccomp:\t0") {
		t.Skip("the kernel shows no filter to a process that has one")
	}
	t.Parallel()
	for filter, status := range map[string]int{"lenient": 0, "sandbox": 1} {
		p := build{}.start(t, filter)
		cmd := testprog.FpstackCommand(t, "trace", "site_add", "-d", "10ms", "-p", p.PID)
		cmd.SysProcAttr.Credential = nil
		if r := testprog.Run(t, cmd); r.Status != status || strings.Contains(r.Stdout, "1 probe in the process") != (status == 0) {
			t.Errorf("%s: %+v", filter, r)
		}
		play(p, "calls")
	}
}

// A new thread's first hit calls gettid, and so does one that waits. With no guard the subject dies of that.
func TestProbesGoBeforeAFilterThatForbidsTheHandlersCalls(t *testing.T) {
	testprog.Slow(t)
	eachBuild(t, func(t *testing.T, b build) {
		for _, filter := range []string{"sandbox", "bare_sandbox"} {
			r := b.launch(t, "calls "+filter+" race forks", "site_add")
			r.want(t, map[string]int{"site_add": calls})
			if !strings.Contains(r.Stderr, "not probed: subject, since it has a seccomp filter") || !strings.Contains(r.Stderr, "--breakpoints auto") {
				t.Errorf("%s: %s", filter, r.Stderr)
			}
		}
	})
}

func TestProbesStayUnderAFilterThatAllowsThem(t *testing.T) {
	testprog.Slow(t)
	eachBuild(t, func(t *testing.T, b build) {
		b.launch(t, "lenient race forks spawns", "site_add").want(t, map[string]int{"site_add": (threads + 2) * calls})
		b.launch(t, "race confine race", "site_add").want(t, map[string]int{"site_add": 2 * threads * calls})
	})
	// A probe that comes after such a filter leaves the reading to us.
	r := build{}.launch(t, "private plugin", "plugin_work far=+0(arg1)")
	r.want(t, map[string]int{"plugin_work": 30})
}

func TestAFilterThatGoInstallsIsSeen(t *testing.T) {
	testprog.Slow(t)
	t.Parallel()
	p := testprog.Start(t, testprog.Go(t, "./testdata/trace/panics", "-ldflags="))
	alone := play(p, "")
	tr := attach(t, p.PID, "main.length text=arg1:string")
	if got := play(p, "", "sandbox", ""); got != strings.Repeat(alone, 3) {
		t.Errorf("alone: %sprobed: %s", alone, got)
	}
	tr.Expect("fpstack: cannot probe inside")
	tr.end().want(t, map[string]int{"main.length": 2})
}
