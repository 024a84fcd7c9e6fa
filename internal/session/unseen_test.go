package session_test

import (
	"strings"
	"syscall"
	"testing"

	"github.com/fpstack/fpstack/internal/testprog"
)

func TestCrashEndsTheFirstProcessOfANamespace(t *testing.T) {
	result := succeed(t, testprog.FpstackCommand(t, "--no-lines", "--", testprog.C(t, "harm/unseen.c"), "init"))
	if result.Stdout == "no namespaces\n" {
		testprog.Missing(t, "user namespaces are not allowed")
	}
	if result.Stdout != "signal 11\n" || !strings.Contains(result.Stderr, "SIGSEGV") {
		t.Errorf("%+v", result)
	}
}
