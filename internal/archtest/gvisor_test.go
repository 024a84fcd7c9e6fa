package archtest

import (
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/fpstack/fpstack/internal/kernel"
	"github.com/fpstack/fpstack/internal/procfs"
	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/internal/testprog"
)

// gVisor is a kernel of its own, with less of /proc and ptrace than Linux, and with Yama at 1.
func TestGVisor(t *testing.T) {
	testprog.NeedRoot(t)
	runsc := testprog.Need(t, "runsc")
	confined(t, func(cmd *exec.Cmd) error {
		cmd.Path, cmd.Args = runsc, append([]string{runsc, "--root", t.TempDir(), "--network=none", "--ignore-cgroups", "do"}, cmd.Args...)
		return cmd.Run()
	}, func(t *testing.T) {
		if kernel.HasSyscallFile() {
			t.Fatal("this is no sandbox")
		}
		p := amd64
		t.Run("limits", p.limitsAreSaid)
		t.Run("blocked calls", p.blockedCallsSurviveAStop)
		t.Run("transfers", p.transfersSurviveAStop)
		t.Run("ignored signals", p.ignoredSignalsStayUnseen)
		t.Run("signals at stops", p.aSignalAtAStopIsHandled)
		t.Run("traced waits", p.timedWaitsSurviveATrace)
		t.Run("killed tracer", p.killedTracerLosesNoSignal)
		t.Run("stopped job", p.aStoppedCommandStaysStopped)
		t.Run("deadlock", func(t *testing.T) { checkBank(t, testprog.Dump(t, p.bank(t).PID)) })
		t.Run("record", p.record)
		t.Run("shares", p.sharesOfCPUTime)
		t.Run("wall", p.wallFollowsAThreadBetweenWaits)
		t.Run("top", p.top)
		t.Run("exec", p.anExecIsNoticed)
		t.Run("crashes", p.crashes)
		t.Run("handled faults", p.handledFaultsAreNoCrash)
		t.Run("system calls", p.systemCalls)
		t.Run("probes", p.probes)
		t.Run("go", p.golang)
		t.Run("python", python)
		t.Run("ruby", ruby)
		t.Run("php", php)
		t.Run("java", java)
	})
}

func (p platform) limitsAreSaid(t *testing.T) {
	expect(t, succeed(t, "doctor").Stdout, `ok +kernel +a sandbox`, `limited dump +blocked threads must be stopped`, `limited trace +this kernel allows no breakpoints`)
	target := testprog.Start(t, p.program(t, "subject"))
	headless := testprog.Start(t, p.program(t, "headless"))
	testprog.Eventually(t, "its main thread has exited", func() bool {
		stat, _ := procfs.ReadStat(headless.PID)
		return stat.Dead()
	})
	for _, c := range []struct {
		args   []any
		status int
		want   string
	}{
		{[]any{target.PID, "--stop", "never"}, 1, "--stop never can read nothing here"},
		{[]any{headless.PID}, 1, "has exited, and this kernel then hides the others"},
		{[]any{"record", "-p", target.PID, "--stop", "never"}, 1, "--stop never can read nothing here"},
		{[]any{"trace", "--breakpoints=always", "site_add", "-p", target.PID}, 1, "allows no breakpoints"},
		{[]any{"trace", "--breakpoints=software", "malloc", "--", "echo", "ran"}, 125, "allows no breakpoints"},
	} {
		if got := testprog.Fpstack(t, c.args...); got.Status != c.status || got.Stdout != "" || !strings.Contains(got.Stderr, c.want) {
			t.Errorf("%v: %+v", c.args, got)
		}
	}
}

func (p platform) blockedCallsSurviveAStop(t *testing.T) {
	pid, noticed := p.fragile(t, "handlers")
	expect(t, noticed(), "^accept io_uring_enter$") // these fail here at once
	tids := map[string]int{}
	for _, thread := range testprog.Dump(t, pid, "--no-lines").Threads {
		tids[thread.Name] = thread.TID
		if thread.End != "root" || thread.State != "sleeping" || thread.Syscall == nil {
			t.Errorf("%s is %s in %v: %s", thread.Name, thread.State, thread.Syscall, told(thread))
		}
	}
	succeed(t, "record", "-p", pid, "-d", "200ms", "--mode", "wall", "--no-lines")
	succeed(t, "trace", "syscall:chdir", "-p", pid, "-d", "10ms", "--no-lines")
	// The last two say only that the kernel has written down the time that is left.
	expect(t, noticed(), "^accept io_uring_enter recvmmsg ppoll select$")
	_ = syscall.Tgkill(pid, tids["epoll_wait"], syscall.SIGUSR1)
	testprog.Eventually(t, "a handler ends the wait", func() bool { return strings.Contains(noticed(), "epoll_wait") })

	pid, noticed = p.fragile(t)
	testprog.Run(t, testprog.Command(p.program(t, "naive"), "once", strconv.Itoa(pid)))
	expect(t, noticed(), "epoll_wait semop .*pipe_write")
}

func (p platform) transfersSurviveAStop(t *testing.T) {
	// gVisor's sockets hold more than Linux's, so that some of the threads never block.
	outcome := func(look func(pid int)) (lines []string) {
		b := testprog.Start(t, p.program(t, "transfers"))
		b.AwaitAllBlocked()
		look(b.PID)
		b.AwaitAllBlocked()
		b.Send("")
		for len(lines) == 0 || !strings.HasPrefix(lines[len(lines)-1], "cancelled") { // the last, with a timeout, does not end here
			line, _, _ := strings.Cut(b.Line(), ", then ") // gVisor's own write uses up the error of a reset, and ours leaves it
			lines = append(lines, line)
		}
		return lines
	}
	alone := outcome(func(int) {})
	if diff := cmp.Diff(alone, outcome(func(pid int) {
		succeed(t, pid, "--no-lines")
		succeed(t, "record", "-p", pid, "-d", "100ms", "--mode", "wall", "--no-lines")
	})); diff != "" || !strings.HasPrefix(alone[0], "pipe: whole") {
		t.Errorf("alone: %q\n%s", alone, diff)
	}
	control := outcome(func(pid int) { testprog.Run(t, testprog.Command(p.program(t, "naive"), "once", strconv.Itoa(pid))) })
	expect(t, control[0], "^pipe: short")
}

func (p platform) killedTracerLosesNoSignal(t *testing.T) {
	target := testprog.Start(t, p.program(t, "counter"))
	for range rounds(5, 100) {
		tracer := testprog.Spawn(t, testprog.FpstackCommand(t, "record", "-p", target.PID, "-F", 20000, "--no-lines"))
		testprog.Eventually(t, "the target is held", func() bool { return testprog.State(target.PID, target.PID) == 't' })
		time.Sleep(rand.N(time.Millisecond))
		_, _ = tracer.Cmd.Process.Kill(), tracer.Cmd.Wait()
		testprog.Eventually(t, "the target runs", func() bool { return testprog.State(target.PID, target.PID) == 'R' })
	}
	target.Send("")
	if lost := target.Expect("lost"); !strings.HasPrefix(lost, "0 of ") || lost == "0 of 0" {
		t.Errorf("signals lost: %s", lost)
	}
}

// gVisor wakes no thread for a signal that comes while it is stopped at a system call.
func (p platform) aSignalAtAStopIsHandled(t *testing.T) {
	expect(t, succeed(t, "trace", "syscall:chdir", "--no-lines", "--", p.program(t, "pingpong")).Stdout, "^handled 50\n$")
}

// The interrupts that make up for that must not show in a call's result or length.
func (p platform) timedWaitsSurviveATrace(t *testing.T) {
	got := succeed(t, "trace", "--events", "--no-lines", "syscall:read r=ret if ret < 0 && duration > 97ms", "--", p.program(t, "ignoring"))
	expect(t, got.Stdout, "^(\\w+ timed out\n){5}$")
	expect(t, got.Stderr, "syscall:read r=-11")
}

func (p platform) aStoppedCommandStaysStopped(t *testing.T) {
	job := testprog.Spawn(t, testprog.FpstackCommand(t, "--mode", "wall", "--no-lines", "-o", "/dev/null", "--",
		"/bin/sh", "-c", "echo ready $$; kill -STOP $$; echo continued; exit 3"))
	pid, _ := strconv.Atoi(job.Expect("ready"))
	inARow := 0
	testprog.Eventually(t, "it stays stopped", func() bool {
		inARow++
		if state := testprog.State(pid, pid); state != 't' && state != 'T' {
			inARow = 0
		}
		return inARow == 20
	})
	_ = syscall.Kill(-job.PID, syscall.SIGCONT)
	job.Expect("continued")
	if status := testprog.Wait(job.Cmd); status != 3 {
		t.Errorf("status %d", status)
	}
}

func (p platform) sharesOfCPUTime(t *testing.T) {
	const enough, trueShare = 200, 0.75
	heavy, light := 0, 0
	testprog.Eventually(t, "there are enough samples", func() bool { // a busy machine gives few
		result := succeed(t, "-F", 499, "--no-lines", "--format", "folded", "--", p.program(t, "shares"), "split", 1000)
		profile := testprog.Folded(t, regexp.MustCompile(`(?m)^fpstack: .*\n`).ReplaceAllString(result.Stderr, ""))
		heavy, light = heavy+count(profile, "heavy"), light+count(profile, "light")
		return heavy+light >= enough
	})
	if math.Abs(float64(heavy)/float64(heavy+light)-trueShare) > 0.2 {
		t.Errorf("%d samples in heavy and %d in light, which should be as 3 to 1", heavy, light)
	}
}

// A thread that was stopped at every sample would never see its timeout, and one that was stopped once would seem never to move.
func (p platform) wallFollowsAThreadBetweenWaits(t *testing.T) {
	target := testprog.Start(t, p.program(t, "alternate"))
	ask := func() (turns, failures int) {
		target.Send("")
		_, _ = fmt.Sscan(target.Expect("turns"), &turns, &failures)
		return turns, failures
	}
	tracer := testprog.Spawn(t, testprog.FpstackCommand(t, "record", "-p", target.PID, "--mode", "wall", "--thread", "waiter", "--format", "folded"))
	testprog.Eventually(t, "it has had twenty turns", func() bool {
		time.Sleep(100 * time.Millisecond)
		turns, _ := ask()
		return turns >= 20
	})
	_ = tracer.Cmd.Process.Signal(syscall.SIGINT)
	profile := testprog.Folded(t, tracer.Rest())
	long, short := count(profile, "in_long"), count(profile, "in_short")
	if _, failures := ask(); failures != 0 || short == 0 || long < short || long > 9*short {
		t.Errorf("%d waits failed; the shares should be as 3 to 1: %v", failures, profile)
	}
}

func (p platform) top(t *testing.T) {
	target := testprog.Start(t, p.program(t, "alternate"))
	script := fmt.Sprintf("stty rows 24 cols 100; exec %s top --mode wall --no-lines -p %d", testprog.Binary(t), target.PID)
	cmd := testprog.Command(testprog.Need(t, "script"), "-qec", script, "/dev/null")
	cmd.Env = append(cmd.Env, "TERM=xterm", "SHELL=/bin/sh")
	screen := testprog.Spawn(t, cmd)
	testprog.Eventually(t, "the wait is on the screen", func() bool { return strings.Contains(screen.Line(), "epoll_wait") })
	screen.Send("q")
	if rest := screen.Rest(); testprog.Wait(cmd) != 0 {
		t.Errorf("it failed: %q", rest)
	}
}

func (p platform) anExecIsNoticed(t *testing.T) {
	target := testprog.Start(t, "/bin/sh", "-c", `echo ready; read line; exec "$0"`, p.program(t, "alternate"))
	tracer := testprog.Spawn(t, testprog.FpstackCommand(t, "record", "-p", target.PID, "--mode", "wall", "--no-lines", "--format", "folded"))
	time.Sleep(500 * time.Millisecond) // if the exec comes first, less is tested
	target.Send("")
	target.Expect("ready")
	time.Sleep(500 * time.Millisecond)
	_ = tracer.Cmd.Process.Signal(syscall.SIGINT)
	expect(t, tracer.Rest(), `;alternate;in_long;`)
}

func (p platform) handledFaultsAreNoCrash(t *testing.T) {
	if got := succeed(t, "--no-lines", "--", p.program(t, "faults"), "exit"); strings.Contains(got.Stderr, "CRASH") {
		t.Errorf("%+v", got)
	}
	got := testprog.Fpstack(t, "--no-lines", "--", p.program(t, "faults"), "abort")
	expect(t, fmt.Sprint(got.Status, got.Stderr), "^134", "CRASH: abort", "give_up", "bystander")
}

// waitsIn checks the calls of a program that says "ready" and reads its input, in a dump and in a profile.
func waitsIn(t *testing.T, calls string, command ...string) {
	target := start(t, 1, testprog.Need(t, command[0]), command[1:]...)
	testprog.Eventually(t, "a whole stack has "+calls, func() bool {
		return slices.ContainsFunc(testprog.Dump(t, target.PID, "--no-lines").Threads, func(thread stack.Thread) bool {
			return regexp.MustCompile(`read\w* .*` + calls + `.*: root$`).MatchString(told(thread))
		})
	})
	profile := succeed(t, "record", "-p", target.PID, "--mode", "wall", "-d", testprog.Stretched(50*time.Millisecond), "--no-lines", "--format", "folded")
	expect(t, profile.Stdout, `(?m)^[^[].*waits;`)
}

func python(t *testing.T) {
	waitsIn(t, "waits <module>", "/usr/bin/python3", "-c", "import sys\ndef waits(): print('ready', flush=True); sys.stdin.read()\nwaits()")
}

func ruby(t *testing.T) {
	waitsIn(t, "Object#waits <main>", "ruby", "--disable-gems", "-e", "def waits; puts 'ready'; $stdout.flush; $stdin.sysread(1); end; waits")
}

func php(t *testing.T) {
	waitsIn(t, "waits {main}", "php", "-n", "-r", `function waits() { echo "ready\n"; fgets(STDIN); } waits();`)
}

func java(t *testing.T) {
	dir := testprog.TempDir(t)
	const source = `class Waiter {
		static void waits() throws Exception { System.out.println("ready"); System.in.read(); }
		public static void main(String[] args) throws Exception { waits(); }
	}`
	if err := os.WriteFile(dir+"/Waiter.java", []byte(source), 0o644); err != nil {
		t.Fatal(err)
	}
	waitsIn(t, "Waiter.waits Waiter.main", "java", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", dir+"/Waiter.java")
}
