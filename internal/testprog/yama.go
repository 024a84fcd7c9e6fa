package testprog

import (
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

// Under Yama's scope 1, as on Ubuntu, a process may be traced only by its ancestors, unless it says otherwise.
// It can say so before an exec, so a target starts as this test binary, which says so and executes it.
const (
	allowTracing  = "fpstack-test-allow-tracing" // as the program's name
	refusedByYama = "for a PID, run fpstack with sudo"
)

// yamaScope is the machine's setting as the tests began. Only the tests in a guest change it.
var yamaScope = func() int {
	text, _ := os.ReadFile("/proc/sys/kernel/yama/ptrace_scope")
	scope, _ := strconv.Atoi(strings.TrimSpace(string(text)))
	return scope
}()

func init() {
	if os.Args[0] != allowTracing {
		return
	}
	closedByExec, _ := strconv.Atoi(os.Args[1])
	syscall.CloseOnExec(closedByExec)
	err := unix.Prctl(unix.PR_SET_PTRACER, unix.PR_SET_PTRACER_ANY, 0, 0, 0)
	if err == nil {
		err = syscall.Exec(os.Args[2], os.Args[3:], os.Environ())
	}
	fmt.Fprintf(os.Stderr, "%s: %v\n", os.Args[2], err)
	os.Exit(1)
}

// NeedNoYama is for a test that attaches to a process which [Spawn] did not start itself, such as a target's child.
func NeedNoYama(t testing.TB) {
	t.Helper()
	if yamaScope > 0 {
		Missing(t, "Yama's ptrace_scope is %d, and this takes 0", yamaScope)
	}
}

// startTraceable is cmd.Start for a program that any process of its user may trace.
func startTraceable(t testing.TB, cmd *exec.Cmd) error {
	t.Helper()
	if yamaScope != 1 {
		NeedNoYama(t)
		return cmd.Start()
	}
	read, write, err := os.Pipe()
	if err != nil {
		return err
	}
	defer read.Close()
	path, args := cmd.Path, cmd.Args
	cmd.Path, cmd.Args = "/proc/self/exe", append([]string{allowTracing, strconv.Itoa(3 + len(cmd.ExtraFiles)), path}, args...)
	cmd.ExtraFiles = append(cmd.ExtraFiles, write)
	err = cmd.Start()
	cmd.Path, cmd.Args = path, args
	_ = write.Close()
	_, _ = io.Copy(io.Discard, read)
	return err
}
