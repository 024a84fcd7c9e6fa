package testprog

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"syscall"
	"testing"
	"time"
)

// nobody is the user that programs run as when the tests run as root.
const nobody = 65534

// Under nohup, or in a script's background, these start out ignored, and our children would ignore them too.
// Caught and dropped, they still do not end us, and the children get them as usual.
func init() {
	for _, s := range []os.Signal{syscall.SIGHUP, syscall.SIGINT} {
		if signal.Ignored(s) {
			signal.Notify(make(chan os.Signal, 1), s)
		}
	}
}

// AsRoot is a variable of the environment. If it is set, [Command] leaves root as root.
const AsRoot = "FPSTACK_TEST_AS_ROOT"

// Command is exec.Command for an ordinary user: under root, it runs as nobody.
func Command(path string, args ...string) *exec.Cmd {
	cmd := exec.Command(path, args...)
	cmd.Dir = "/"
	cmd.Env = append(os.Environ(), "DEBUGINFOD_URLS=", "HOME=/nonexistent")
	if underRace() {
		cmd.Env = append(cmd.Env, "GORACE=halt_on_error=1 atexit_sleep_ms=0")
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if os.Getuid() == 0 && os.Getenv(AsRoot) == "" {
		cmd.SysProcAttr.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
	}
	return cmd
}

// TempDir is t.TempDir for the user that [Command] runs as.
func TempDir(t testing.TB) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "fpstack-test")
	if err == nil {
		err = os.Chmod(dir, 0o755)
	}
	if err == nil && os.Getuid() == 0 {
		err = os.Chown(dir, nobody, nobody)
	}
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

// A Program is a running process. It and its process group end with the test, even if the test binary is killed.
type Program struct {
	PID   int
	Cmd   *exec.Cmd
	Stdin io.WriteCloser

	t      testing.TB
	pipe   *os.File
	stdout *bufio.Reader
}

// Start runs a program as an ordinary user, and waits for its line "ready".
func Start(t testing.TB, path string, args ...string) *Program {
	t.Helper()
	p := Spawn(t, Command(path, args...))
	p.Expect("ready")
	return p
}

// Spawn starts a [Command] with pipes for its standard input and output.
// It can be attached to under Yama's scope 1, but the processes that it forks cannot.
func Spawn(t testing.TB, cmd *exec.Cmd) *Program {
	t.Helper()
	stdin, err := cmd.StdinPipe()
	if err != nil {
		t.Fatal(err)
	}
	read, write, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer write.Close()
	cmd.Stdout, cmd.WaitDelay = write, time.Second
	if cmd.Stderr == nil {
		cmd.Stderr = os.Stderr
	}
	if err := startTraceable(t, cmd); err != nil {
		t.Fatal(err)
	}
	forget := killWithUs(t, cmd.Process.Pid)
	t.Cleanup(func() {
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL)
		forget()
		_ = cmd.Wait()
		_ = read.Close()
	})
	return &Program{PID: cmd.Process.Pid, Cmd: cmd, Stdin: stdin, t: t, pipe: read, stdout: bufio.NewReader(read)}
}

// Line returns the next line that the program prints.
func (p *Program) Line() string {
	p.t.Helper()
	_ = p.pipe.SetReadDeadline(time.Now().Add(patience()))
	line, err := p.stdout.ReadString('\n')
	if err != nil {
		p.t.Fatalf("reading from %v: %v", p.Cmd, err)
	}
	return strings.TrimSuffix(line, "\n")
}

// Rest returns all that the program prints until it ends.
func (p *Program) Rest() string {
	p.t.Helper()
	_ = p.pipe.SetReadDeadline(time.Now().Add(patience()))
	text, err := io.ReadAll(p.stdout)
	if err != nil {
		p.t.Fatalf("reading from %v: %v", p.Cmd, err)
	}
	return string(text)
}

// Expect skips to the next line that starts with prefix, and returns the rest of it.
func (p *Program) Expect(prefix string) string {
	p.t.Helper()
	for {
		if rest, ok := strings.CutPrefix(p.Line(), prefix); ok {
			return strings.TrimSpace(rest)
		}
	}
}

// Send gives the program a line of input.
func (p *Program) Send(line string) {
	p.t.Helper()
	if _, err := fmt.Fprintln(p.Stdin, line); err != nil {
		p.t.Fatal(err)
	}
}

// AwaitBlocked waits until at least n threads are asleep. A program can say
// that it is about to block, but not that it has.
func (p *Program) AwaitBlocked(n int) {
	p.t.Helper()
	Eventually(p.t, fmt.Sprintf("%d threads block", n), func() bool {
		blocked, _ := p.countBlocked()
		return blocked >= n
	})
}

// AwaitAllBlocked waits until every thread that there is is asleep.
func (p *Program) AwaitAllBlocked() {
	p.t.Helper()
	Eventually(p.t, "all threads block", func() bool {
		blocked, threads := p.countBlocked()
		return blocked == threads
	})
}

func (p *Program) countBlocked() (blocked, threads int) {
	tasks, _ := os.ReadDir(fmt.Sprintf("/proc/%d/task", p.PID))
	for _, task := range tasks {
		if State(p.PID, task.Name()) == 'S' {
			blocked++
		}
	}
	return blocked, len(tasks)
}

// State returns the kernel's letter for the state of a thread, or 0 if it is gone.
func State(pid int, tid any) byte {
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/task/%v/stat", pid, tid))
	if i := strings.LastIndex(string(stat), ") "); i >= 0 {
		return stat[i+2]
	}
	return 0
}

// Eventually polls until a condition holds.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience()); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}
