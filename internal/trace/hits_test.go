package trace

import (
	"strings"
	"testing"

	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/internal/testprog"
)

// Python's calls cannot be read in the child of a vfork, though its native stack reaches the root.
func TestAStackWithUnknownCallsIsNotWhole(t *testing.T) {
	got := testprog.Fpstack(t, "trace", "syscall:chdir", "--no-lines", "--",
		testprog.Need(t, "/usr/bin/python3"), "-c", `import subprocess; subprocess.run("true", cwd="/")`).Stderr
	if !strings.Contains(got, stack.Unknown) || strings.Contains(got, "[incomplete]") || !strings.Contains(got, "; 0% whole stacks") {
		t.Error(got)
	}
}
