package archtest

import (
	"os"
	"os/exec"
	"strconv"
	"testing"

	"github.com/fpstack/fpstack/internal/testprog"
	"github.com/fpstack/fpstack/internal/testprog/guest"
)

func setScope(t *testing.T, scope int) {
	if !guest.Inside() {
		t.Fatal("only a guest's kernel is ours to set")
	}
	if err := os.WriteFile("/proc/sys/kernel/yama/ptrace_scope", []byte(strconv.Itoa(scope)), 0); err != nil {
		t.Fatal(err)
	}
}

func (p platform) yama(t *testing.T) {
	pid := start(t, 1, p.program(t, "scene"), "plain").PID
	asRoot := func(args ...any) *exec.Cmd {
		cmd := testprog.FpstackCommand(t, args...)
		cmd.SysProcAttr.Credential = nil
		return cmd
	}
	asUser := func(args ...any) *exec.Cmd { return testprog.FpstackCommand(t, args...) }
	const (
		stack       = `block.*\n.*inner`
		sampled     = `% whole stacks`
		descendants = `Yama allows tracing only of our own descendants \(ptrace_scope 1\)`
		useLaunch   = `fpstack -c works, with --dump-after for a hang; for a PID, run fpstack with sudo, or sysctl kernel.yama.ptrace_scope=0`
		capability  = `Yama allows tracing only with CAP_SYS_PTRACE \(ptrace_scope 2\)`
		forbidden   = `Yama forbids all tracing \(ptrace_scope 3\)`
	)
	calls := p.program(t, "subject") + " calls"
	for _, c := range []struct {
		scope  int
		cmd    *exec.Cmd
		status int
		want   string
	}{
		{0, asUser(pid), 0, stack},
		{0, asUser("doctor", pid), 0, "ptrace_scope 0 allows it"},

		{1, asUser(pid), 1, descendants + "; " + useLaunch},
		{1, asUser(pid, "--stop", "never"), 1, descendants},
		{1, asUser("record", "-p", pid, "-d", "1s"), 1, descendants},
		{1, asUser("trace", "block", "-p", pid, "-d", "1s"), 1, descendants},
		{1, asUser("doctor", pid), 1, descendants + "(?s).*" + useLaunch + ".*--cap-add SYS_PTRACE"},
		{1, asUser("doctor"), 0, descendants + "(?s).*attached to a child of ours"},
		{1, asRoot(pid), 0, stack},
		{1, asUser("--mode", "wall", "--", p.program(t, "ignoring")), 0, sampled},
		{1, asUser("--mode", "wall", "--no-attach", "--", p.program(t, "ignoring")), 0, sampled},
		{1, asUser("--dump-after", "300ms", "--kill", "--", p.program(t, "hang"), "self"), 128 + 9, `hang \(pid(?s).*#0 `},
		{1, asUser("--", p.program(t, "crash"), "child-null"), 0, "CRASH: null pointer"},
		{1, asUser("trace", "calls", "--no-lines", "--format", "folded", "-c", p.program(t, "subject")+" forks"), 0, "forks;calls 1\n"},

		{2, asUser(pid), 1, capability},
		{2, asUser("doctor"), 1, capability},
		{2, asUser("-c", calls), 125, "cannot trace the command: " + capability},
		{2, asUser("trace", "site_empty", "-c", calls), 125, capability},
		{2, asRoot(pid), 0, stack},

		{3, asRoot(pid), 1, forbidden + "; only a reboot"},
		{3, asRoot("doctor", pid), 1, forbidden},
		{3, asRoot("-c", calls), 125, forbidden},
	} {
		setScope(t, c.scope)
		c.cmd.Dir = testprog.TempDir(t)
		result := testprog.Run(t, c.cmd)
		if expect(t, result.Stdout+result.Stderr, c.want); result.Status != c.status {
			t.Errorf("scope %d: %v: status %d, not %d", c.scope, c.cmd, result.Status, c.status)
		}
	}
}
