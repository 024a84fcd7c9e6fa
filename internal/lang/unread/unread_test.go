package unread

import (
	"strings"
	"testing"

	"github.com/fpstack/fpstack/internal/testprog"
)

func warnings(t *testing.T, program string, args ...string) []string {
	p := testprog.Start(t, program, args...)
	p.AwaitBlocked(1)
	return testprog.Dump(t, p.PID).Warnings
}

func TestAnInterpreterGetsOneLineAndNoAdvice(t *testing.T) {
	for language, command := range map[string][]string{
		"Perl": {"perl", "-e", `$| = 1; print "ready\n"; my @sorted = sort { <STDIN> } 1, 2`},
		"Lua":  {"lua5.4", "-e", `print("ready") io.flush() io.read()`},
	} {
		t.Run(language, func(t *testing.T) {
			got := warnings(t, testprog.Need(t, command[0]), command[1:]...)
			if len(got) != 1 || !strings.HasPrefix(got[0], "it runs "+language+", which fpstack does not read") {
				t.Errorf("got %q", got)
			}
		})
	}
}

func TestAnApplicationIsToldOnlyWhileItRunsAScript(t *testing.T) {
	program := testprog.C(t, "unread/embeds.c", "-rdynamic")
	if got := warnings(t, program); len(got) != 0 {
		t.Errorf("outside the interpreter, got %q", got)
	}
	if got := warnings(t, program, "script"); len(got) != 1 || !strings.HasPrefix(got[0], "it runs Lua") {
		t.Errorf("inside the interpreter, got %q", got)
	}
}

func TestOtherVersionsOfRubyAndPHPGetOneLineAndNoAdvice(t *testing.T) {
	for version, want := range map[string]string{
		"-DRUBY=3":         "this is Ruby 3.0, and fpstack reads Ruby 3.1 to 4.0: ",
		"-DRUBY=4":         "this Ruby 4.0 is still starting, or is built in a way that fpstack cannot read ",
		`-DPHP="20200930"`: "this PHP is older than 8.1, and ",
		`-DPHP="20260925"`: "this PHP is newer than 8.5, and ",
	} {
		got := warnings(t, testprog.C(t, "unread/other.c", "-O0", "-rdynamic", "-s", version))
		if len(got) != 1 || !strings.HasPrefix(got[0], want) {
			t.Errorf("with %s, got %q", version, got)
		}
	}
}
