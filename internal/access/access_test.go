package access_test

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/fpstack/fpstack/internal/access"
	"github.com/fpstack/fpstack/internal/procfs"
	"github.com/fpstack/fpstack/internal/testprog"
)

// asRoot undoes the change of user that testprog.Command makes.
func asRoot(cmd *exec.Cmd) *exec.Cmd {
	cmd.SysProcAttr.Credential = nil
	return cmd
}

// refused checks that dump, record and doctor all blame the same thing.
func refused(t *testing.T, fpstack func(args ...string) *exec.Cmd, pid int, check string, words ...string) {
	t.Helper()
	for _, command := range []string{"dump", "record"} {
		got := testprog.Run(t, fpstack(command, "-p", strconv.Itoa(pid)))
		for _, want := range words {
			if got.Status != 1 || strings.Count(got.Stderr, "\n") != 1 || !strings.Contains(got.Stderr, want) {
				t.Errorf("%s: want one line with %q, got %+v", command, want, got)
			}
		}
	}
	got := testprog.Run(t, fpstack("doctor", strconv.Itoa(pid), "--format", "json"))
	var report struct{ Checks []access.Result }
	if err := json.Unmarshal([]byte(got.Stdout), &report); err != nil || got.Status != 1 {
		t.Fatalf("doctor: %v, %+v", err, got)
	}
	for _, r := range report.Checks {
		if r.Verdict == access.Denied {
			if r.Name != check || r.Fix == "" {
				t.Errorf("doctor blames %+v, and not %s", r, check)
			}
			return
		}
	}
}

// under gives fpstack behind a prefix of other commands.
func under(t *testing.T, prefix ...string) func(...string) *exec.Cmd {
	return func(args ...string) *exec.Cmd {
		words := append(append(prefix[:len(prefix):len(prefix)], testprog.StaticBinary(t)), args...)
		return testprog.Command(words[0], words[1:]...)
	}
}

func restricted(t *testing.T, how string) int {
	t.Helper()
	pid, _ := strconv.Atoi(testprog.Spawn(t, testprog.Command(testprog.C(t, "access/restrict.c"), how)).Expect("ready"))
	return pid
}

func spinner(t *testing.T) *exec.Cmd {
	return testprog.Command(testprog.C(t, "awkward/awkward.c"), "plain")
}

func start(t *testing.T, cmd *exec.Cmd) int {
	t.Helper()
	p := testprog.Spawn(t, cmd)
	p.Expect("ready")
	p.AwaitBlocked(2)
	return p.PID
}

func TestNothingInTheWay(t *testing.T) {
	for _, args := range [][]any{{"doctor"}, {"doctor", start(t, spinner(t))}} {
		if got := testprog.Fpstack(t, args...); got.Status != 0 || strings.Contains(got.Stdout, "denied") || !strings.Contains(got.Stdout, "attempt") {
			t.Errorf("%v: %+v", args, got)
		}
	}
}

// This personality makes the kernel give its version as 2.6.
func TestOldKernel(t *testing.T) {
	fpstack := under(t, testprog.Need(t, "setarch"), "--uname-2.6")
	const why = "fpstack needs Linux 4.18 or later, and this is 2.6."
	refused(t, fpstack, start(t, spinner(t)), "kernel", why)
	for _, args := range [][]string{{"record"}, {"record", "--no-attach"}, {"trace", "syscall:write"}} {
		got := testprog.Run(t, fpstack(append(args, "--", "echo", "ran")...))
		if got.Status != 125 || got.Stdout != "" || !strings.Contains(got.Stderr, why) {
			t.Errorf("%v: %+v", args, got)
		}
	}
}

func TestStrippedBinary(t *testing.T) {
	stripped := filepath.Join(testprog.TempDir(t), "fpstack")
	testprog.Must(t, exec.Command(testprog.Need(t, "strip"), "-o", stripped, testprog.StaticBinary(t)))
	for binary, want := range map[string]bool{stripped: true, testprog.StaticBinary(t): false} {
		if got := testprog.Run(t, testprog.Command(binary, "doctor")); got.Status != 0 || strings.Contains(got.Stdout, "has been stripped") != want {
			t.Errorf("%s: %+v", binary, got)
		}
	}
}

func TestAnotherUser(t *testing.T) {
	testprog.NeedRoot(t)
	pid := start(t, asRoot(spinner(t)))
	refused(t, under(t), pid, "user", "another user, root", "sudo")
	if got := testprog.Fpstack(t, "doctor", pid); !strings.Contains(got.Stdout, "--cap-add SYS_PTRACE") || !strings.Contains(got.Stdout, "securityContext") {
		t.Errorf("%+v", got)
	}
}

func TestRootWithoutTheCapability(t *testing.T) {
	testprog.NeedRoot(t)
	with := func(capabilities string) func(...string) *exec.Cmd {
		return func(args ...string) *exec.Cmd {
			return asRoot(under(t, testprog.Need(t, "setpriv"), "--bounding-set", capabilities, "--inh-caps", "-all")(args...))
		}
	}
	others := start(t, spinner(t))
	refused(t, with("-sys_ptrace"), others, "user", "lacks CAP_SYS_PTRACE", "--cap-add")
	refused(t, with("-sys_ptrace"), start(t, asRoot(spinner(t))), "capabilities", "capabilities that we lack", "--cap-add")
	refused(t, with("-all,+sys_ptrace"), others, "user", "CAP_DAC_OVERRIDE")
	if got := testprog.Run(t, with("-all,+sys_ptrace,+dac_override")(strconv.Itoa(others), "--no-lines")); !strings.Contains(got.Stdout, "spin") {
		t.Errorf("the fix does not work: %+v", got)
	}
}

func TestTracerOfOneThreadIsNamed(t *testing.T) {
	pid := start(t, spinner(t))
	threads := testprog.Dump(t, pid, "--no-lines").Threads
	spinning := threads[len(threads)-1].TID
	testprog.Spawn(t, testprog.Command(testprog.Need(t, "strace"), "-qq", "-o", "/dev/null", "-p", strconv.Itoa(spinning)))
	testprog.Eventually(t, "strace attaches", func() bool {
		status, _ := procfs.ReadStatus(spinning)
		return status.Int("TracerPid") != 0
	})
	if got := testprog.Fpstack(t, "doctor", pid); !strings.Contains(got.Stdout, "strace (pid") {
		t.Errorf("%+v", got)
	}
}

func TestTracerThatHasLeftIsNoSecurityModule(t *testing.T) {
	if got := access.Explain(start(t, spinner(t)), syscall.EPERM).Error(); !strings.Contains(got, "another tracer") {
		t.Error(got)
	}
}

func TestNotDumpable(t *testing.T) {
	refused(t, under(t), restricted(t, "undumpable"), "dumpable", "not dumpable", "PR_SET_DUMPABLE")
}

func TestZombie(t *testing.T) {
	refused(t, under(t), restricted(t, "zombie"), "process", "zombie", "its parent")
}

func TestKernelThread(t *testing.T) {
	if name, _ := os.ReadFile("/proc/2/comm"); string(name) != "kthreadd\n" {
		t.Skip("kernel threads are out of sight in this PID namespace")
	}
	refused(t, under(t), 2, "process", "kernel thread")
}

func TestHiddenOrMissingProc(t *testing.T) {
	testprog.NeedRoot(t)
	pid := start(t, asRoot(spinner(t)))
	after := func(flags, setup string) func(...string) *exec.Cmd {
		script := setup + ` && exec setpriv --reuid 65534 --regid 65534 --clear-groups "$@"`
		return func(args ...string) *exec.Cmd {
			return asRoot(under(t, testprog.Need(t, "unshare"), flags, "sh", "-c", script, "sh")(args...))
		}
	}
	refused(t, after("-m", "mount -t proc -o hidepid=2 proc /proc"), pid, "process", "hidepid")
	refused(t, after("-m", "mount -t tmpfs none /proc"), pid, "/proc", "not mounted")
	refused(t, after("-pf", "true"), pid, "/proc", "another PID namespace")
	refused(t, after("-mpf", "mount -t proc proc /proc"), pid, "process", "this container's PID namespace")
}

func TestSeccomp(t *testing.T) {
	pid := start(t, spinner(t))
	for _, action := range []string{"errno", "kill"} {
		fpstack := under(t, testprog.C(t, "access/restrict.c"), action)
		got := testprog.Run(t, fpstack(strconv.Itoa(pid), "--no-lines"))
		if got.Status != 0 || !strings.Contains(got.Stdout, "rest") || !strings.Contains(got.Stdout, "seccomp filter forbids ptrace") {
			t.Errorf("%s: the blocked threads should be read, and the running one explained: %+v", action, got)
		}
		if got = testprog.Run(t, fpstack("--", "echo", "ran")); got.Status != 125 || got.Stdout != "" || !strings.Contains(got.Stderr, "seccomp") {
			t.Errorf("%s: launch: %+v", action, got)
		}
		if got = testprog.Run(t, fpstack("doctor")); got.Status != 1 || !strings.Contains(got.Stdout, "--security-opt seccomp") {
			t.Errorf("%s: doctor: %+v", action, got)
		}
	}
}
