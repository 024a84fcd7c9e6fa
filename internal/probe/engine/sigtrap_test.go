package engine_test

import (
	"regexp"
	"strings"
	"testing"

	"github.com/fpstack/fpstack/internal/testprog"
)

// Each script is played alone, under a launch, and with fpstack attached at its "|".
func TestTheProgramsOwnSIGTRAPIsKept(t *testing.T) {
	testprog.Slow(t)
	scripts := []string{
		"handle | raises own_trap race raises traps",
		"ignore | markers raises forks spawns raises traps",
		"handle block | markers raises markers traps unblock traps",
		"| block markers traps handle raises forks traps unblock ignore markers raises traps",
		"handle | block_all markers traps",
		"handle | contend traps",
		"company ignore | markers raises forks spawns traps markers",
	}
	eachWay(t, func(t *testing.T, b build, breakpoints string) {
		probes := []any{breakpoints, "site_empty", "markers", "mark:bare"}
		for _, script := range share(scripts, b, breakpoints) {
			first, second, _ := strings.Cut(script, "|")
			alone := testprog.Run(t, testprog.Command(b.subject(t), strings.Fields(first+second)...))
			if got := b.launch(t, first+second, probes...).Stdout; got != alone.Stdout || alone.Status != 0 {
				t.Errorf("%s\nalone:\n%s\nlaunched:\n%s", script, alone.Stdout, got)
			}
			p := b.start(t, strings.Fields(first)...)
			tr := attach(t, p.PID, probes...)
			got := play(p, strings.Fields(second)...)
			tr.end()
			if want := alone.Stdout; got != want || !strings.HasSuffix(want, play(p, "traps")) {
				t.Errorf("%s\nalone:\n%s\nattached:\n%s", script, want, got)
			}
		}
	})
}

func TestAttachingDuringAHandlerOfSIGTRAP(t *testing.T) {
	t.Parallel()
	p := build{}.start(t, "enter_handler")
	tr := attach(t, p.PID, "markers")
	inside, after := play(p, "markers", "return"), play(p, "markers", "traps")
	tr.end().want(t, map[string]int{"markers": 2})
	if !regexp.MustCompile("handled .* blocked=0").MatchString(after) {
		t.Error(inside, after)
	}
}

func TestAnIgnoredSIGTRAPIsHandedOnByExec(t *testing.T) {
	eachWay(t, func(t *testing.T, b build, breakpoints string) {
		if r := b.launch(t, "ignore thread_execs", breakpoints, "site_add"); !strings.Contains(r.Stdout, "ignored") {
			t.Error(r.Stdout)
		}
	})
}

// The control: with a debugger's breakpoint, the kernel resets an ignored SIGTRAP.
func TestADebuggerLosesSIGTRAP(t *testing.T) {
	t.Parallel()
	r := testprog.Run(t, testprog.Command(testprog.Need(t, "gdb"), "-nx", "-batch", "-readnever", "-ex", "break markers", "-ex", "run", "-ex", "continue",
		"--args", build{}.subject(t), "ignore", "markers", "traps"))
	if !strings.Contains(r.Stdout, "SIGTRAP: default") {
		t.Errorf("%+v", r)
	}
}

func TestSIGTRAPThatCannotBeKeptIsRefused(t *testing.T) {
	t.Parallel()
	p := build{}.start(t, "handle", "confine")
	before := code(t, p.PID)
	if r := testprog.Fpstack(t, "trace", "site_add", "--breakpoints=auto", "-p", p.PID); r.Status != 1 || !strings.Contains(r.Stderr, "seccomp") {
		t.Errorf("%+v", r)
	}
	play(p, "raises", "calls")
	if code(t, p.PID) != before {
		t.Error("the code has changed")
	}
}
