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
