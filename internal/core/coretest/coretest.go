// Package coretest makes real core files for tests.
package coretest

import (
	"os"
	"path/filepath"
	"strconv"
	"testing"

	"github.com/fpstack/fpstack/internal/testprog"
)

// Spawn starts a command that may dump core, in a directory of its own.
func Spawn(t testing.TB, command ...string) *testprog.Program {
	t.Helper()
	cmd := testprog.Command("/bin/sh", append([]string{"-c", `ulimit -c unlimited && exec "$@"`, "sh"}, command...)...)
	cmd.Dir = testprog.TempDir(t)
	return testprog.Spawn(t, cmd)
}

// Await waits for a program from [Spawn] to crash, and returns its core. Under qemu-user, that is the guest's.
func Await(t testing.TB, p *testprog.Program) string {
	t.Helper()
	status := testprog.Wait(p.Cmd)
	for _, pattern := range []string{"qemu_*.core", "core*"} {
		if found, _ := filepath.Glob(filepath.Join(p.Cmd.Dir, pattern)); len(found) > 0 {
			return found[0]
		}
	}
	if status < 128 {
		t.Fatalf("%v did not crash: status %d", p.Cmd, status)
	}
	pattern, _ := os.ReadFile("/proc/sys/kernel/core_pattern")
	t.Skipf("this machine writes no core to the working directory: core_pattern is %q", pattern)
	return ""
}

// Crash runs a command that crashes, and returns its core.
func Crash(t testing.TB, command ...string) string {
	t.Helper()
	return Await(t, Spawn(t, command...))
}

// Gcore returns a core that gdb takes of a running program.
func Gcore(t testing.TB, p *testprog.Program) string {
	t.Helper()
	path := filepath.Join(testprog.TempDir(t), "gcore")
	GDB(t, "--readnever", "-p", strconv.Itoa(p.PID), "-ex", "gcore "+path)
	return path
}

// GDB runs gdb in batch mode, and returns what it prints.
func GDB(t testing.TB, args ...string) string {
	t.Helper()
	fixed := []string{"-nx", "-batch", "-iex", "set auto-load off", "-iex", "set debug-file-directory /nonexistent"}
	return testprog.Must(t, testprog.Command(testprog.Need(t, "gdb"), append(fixed, args...)...))
}
