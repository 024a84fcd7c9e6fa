package endtoend_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/fpstack/fpstack/internal/procfs"
	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/internal/testprog"
	"github.com/fpstack/fpstack/internal/tracee"
)

var kills = flag.Int("kills", 1000, "how often TestKilledTracerLeavesNoTrace kills fpstack")

// victim starts a program on one CPU, and returns it with the rest of its line "ready".
func victim(t *testing.T, path string, args ...string) (*testprog.Program, string) {
	t.Helper()
	p := testprog.Spawn(t, testprog.Pin(t, 0, testprog.Command(path, args...)))
	return p, p.Expect("ready")
}

// pinned is fpstack on the other CPU.
func pinned(t *testing.T, args ...any) *exec.Cmd {
	t.Helper()
	return testprog.Pin(t, 1, testprog.FpstackCommand(t, args...))
}

// naive is the control, a tracer written the usual way, on the other CPU.
func naive(t *testing.T, mode string, pid int) *exec.Cmd {
	t.Helper()
	return testprog.Pin(t, 1, testprog.Command(testprog.C(t, "harm/naive.c"), mode, strconv.Itoa(pid)))
}

func succeed(t *testing.T, cmd *exec.Cmd) testprog.Result {
	t.Helper()
	result := testprog.Run(t, cmd)
	if result.Status != 0 {
		t.Fatalf("%v: %+v", cmd, result)
	}
	return result
}

func ask(p *testprog.Program, prefix string) string {
	p.Send("")
	return p.Expect(prefix)
}

func number(text, pattern string) int {
	match := regexp.MustCompile(pattern).FindStringSubmatch(text)
	if match == nil {
		return 0
	}
	n, _ := strconv.Atoi(match[1])
	return n
}

// awaitStop waits until a thread that never blocks by itself has been stopped.
func awaitStop(t *testing.T, tid int) {
	t.Helper()
	sleeps := func() int {
		status, _ := procfs.ReadStatus(tid)
		return status.Int("voluntary_ctxt_switches")
	}
	for before, start := sleeps(), time.Now(); sleeps() == before; tracee.Sleep(200 * time.Microsecond) {
		if time.Since(start) > time.Minute {
			t.Fatal("the target was never stopped")
		}
	}
}

func TestBlockedCallsNoticeNothing(t *testing.T) {
	testprog.Slow(t)
	for _, flags := range []string{"-O2", "-O0", "-DALLOCA"} {
		t.Run(flags, func(t *testing.T) {
			p, ready := victim(t, testprog.C(t, "harm/fragile.c", flags))
			defer testprog.Wait(p.Cmd) // it removes its semaphore at the end of its input
			defer p.Stdin.Close()
			threads, _ := strconv.Atoi(ready)
			p.AwaitBlocked(threads)
			for range 5 {
				succeed(t, pinned(t, p.PID, "--no-lines"))
			}
			succeed(t, pinned(t, p.PID, "--regs", "--args"))
			for _, mode := range []string{"cpu", "wall"} {
				succeed(t, pinned(t, "record", "-p", p.PID, "-F", 2000, "-d", "150ms", "--mode", mode, "--no-lines"))
			}
			for _, thread := range testprog.Dump(t, p.PID, "--no-lines").Threads {
				safeToStop := strings.Contains(" nanosleep poll futex pause read ", " "+thread.Name+" ")
				if thread.End != stack.Root && (flags != "-DALLOCA" || safeToStop) {
					t.Errorf("%s ends with %q: %s", thread.Name, thread.End, testprog.Functions(thread.Frames))
				}
			}
			p.AwaitBlocked(threads)
			if noticed := ask(p, "noticed:"); noticed != "" {
				t.Errorf("these calls noticed: %s", noticed)
			}

			succeed(t, naive(t, "once", p.PID))
			p.AwaitBlocked(threads)
			noticed := ask(p, "noticed:")
			for call := range strings.FieldsSeq("epoll_wait semop sigwaitinfo timed_recv pipe_write socket_write waitall recvmmsg ppoll select") {
				if !strings.Contains(noticed, call) {
					t.Errorf("the control's stop did not disturb %s, only: %s", call, noticed)
				}
			}
			for call := range strings.FieldsSeq("nanosleep poll futex pause read accept") {
				if strings.Contains(" "+noticed+" ", " "+call+" ") {
					t.Errorf("%s noticed a stop, which we count on it not to", call)
				}
			}
		})
	}
}

func TestStopThatLandsInACallIsRepaired(t *testing.T) {
	testprog.Slow(t)
	p, _ := victim(t, testprog.C(t, "harm/racer.c"), "epoll")
	repaired := 0
	testprog.Eventually(t, "stops land in the call", func() bool {
		result := succeed(t, pinned(t, "record", "-p", p.PID, "-F", 5000, "-d", "200ms", "--no-lines"))
		repaired += number(result.Stdout, `(\d+) system calls? interrupted and restarted`)
		return repaired >= 10
	})
	if harmed := ask(p, "harmed"); harmed != "0" {
		t.Errorf("the program saw EINTR %s times", harmed)
	}
	testprog.Spawn(t, naive(t, "seize", p.PID))
	testprog.Eventually(t, "the control causes EINTR", func() bool { return ask(p, "harmed") != "0" })
}

func TestStopThatLandsInAWriteIsRepaired(t *testing.T) {
	testprog.Slow(t)
	p, _ := victim(t, testprog.C(t, "harm/racer.c"), "write")
	repaired := 0
	testprog.Eventually(t, "stops land in the call", func() bool {
		result := succeed(t, pinned(t, "record", "-p", p.PID, "-F", 5000, "-d", "200ms", "--no-lines"))
		repaired += number(result.Stdout, `(\d+) system calls? interrupted`)
		return repaired >= 10
	})
	if harmed := ask(p, "harmed"); harmed != "0" {
		t.Errorf("%s writes were short", harmed)
	}
	testprog.Spawn(t, naive(t, "seize", p.PID))
	testprog.Eventually(t, "the control cuts one short", func() bool { return ask(p, "harmed") != "0" })
}

func TestIgnoredSignalsStayUnseenUnderLaunch(t *testing.T) {
	program := testprog.C(t, "harm/ignoring.c")
	result := succeed(t, testprog.FpstackCommand(t, "--no-lines", "--", program))
	if want := "epoll_wait timed out\nsigtimedwait timed out\nrecv timed out\nread timed out\nwrite timed out\n"; result.Stdout != want {
		t.Errorf("got:\n%swant:\n%s", result.Stdout, want)
	}
	testprog.Eventually(t, "the control causes EINTR", func() bool {
		control := succeed(t, testprog.Command(testprog.Need(t, "strace"), "-f", "-o", "/dev/null", program))
		return strings.Contains(control.Stdout, "Interrupted")
	})
}

func TestStopNeverMakesNoPtraceCall(t *testing.T) {
	p, _ := victim(t, testprog.C(t, "awkward/awkward.c"), "plain")
	pid := strconv.Itoa(p.PID)
	calls := func(args ...string) (testprog.Result, int) {
		strace := []string{"-f", "-qq", "-e", "trace=ptrace", "-e", "signal=none", testprog.Binary(t)}
		result := succeed(t, testprog.Command(testprog.Need(t, "strace"), append(strace, args...)...))
		return result, strings.Count(result.Stderr, "ptrace(")
	}
	for _, args := range [][]string{{"dump", pid}, {"record", "-p", pid, "-d", "300ms", "--mode", "wall"}} {
		result, n := calls(append(args, "--stop", "never", "--no-lines")...)
		if n != 0 || !strings.Contains(result.Stdout, "could not read") || !strings.Contains(result.Stdout, "rest") {
			t.Errorf("%v made %d ptrace calls: %+v", args, n, result)
		}
	}
	if result, n := calls("record", "--stop", "never", "--", "/bin/true"); n != 0 {
		t.Errorf("a launch made ptrace calls: %+v", result)
	}
	if _, n := calls("dump", pid, "--no-lines"); n == 0 {
		t.Error("the control made no ptrace call either")
	}
}

// killMidway starts a tracer, and kills it at a random moment once it is at work.
func killMidway(t *testing.T, tracer *exec.Cmd, pid int) {
	t.Helper()
	if err := tracer.Start(); err != nil {
		t.Fatal(err)
	}
	defer testprog.Wait(tracer)
	defer func() { _ = tracer.Process.Kill() }()
	awaitStop(t, pid)
	tracee.Sleep(rand.N(time.Millisecond))
}

func TestKilledTracerLeavesNoTrace(t *testing.T) {
	testprog.Slow(t)
	counter := testprog.C(t, "harm/counter.c")
	t.Run("pid", func(t *testing.T) {
		p, _ := victim(t, counter)
		for range *kills {
			killMidway(t, pinned(t, "record", "-p", p.PID, "-F", 20000), p.PID)
			testprog.Eventually(t, "the target runs", func() bool { return testprog.State(p.PID, p.PID) == 'R' })
		}
		if lost := ask(p, "lost"); !strings.HasPrefix(lost, "0 of ") || lost == "0 of 0" {
			t.Errorf("signals lost: %s", lost)
		}
	})
	t.Run("launched", func(t *testing.T) {
		for range *kills / 20 {
			p := testprog.Spawn(t, testprog.FpstackCommand(t, "-F", 20000, "--", counter))
			p.Expect("ready")
			tracee.Sleep(rand.N(5 * time.Millisecond))
			_ = p.Cmd.Process.Kill()
			if lost := ask(p, "lost"); !strings.HasPrefix(lost, "0 of ") {
				t.Errorf("signals lost: %s", lost)
			}
		}
	})
	t.Run("control", func(t *testing.T) {
		p, _ := victim(t, counter)
		testprog.Eventually(t, "ATTACH leaves the target stopped", func() bool {
			killMidway(t, naive(t, "attach", p.PID), p.PID)
			tracee.Sleep(time.Millisecond)
			return testprog.State(p.PID, p.PID) == 'T'
		})
		testprog.Eventually(t, "waitpid loses a signal", func() bool {
			p, _ := victim(t, counter)
			for range 10 {
				killMidway(t, naive(t, "stay", p.PID), p.PID)
			}
			return !strings.HasPrefix(ask(p, "lost"), "0 of ")
		})
	})
}

func TestEveryEndingLeavesTheTargetRunning(t *testing.T) {
	p, _ := victim(t, testprog.C(t, "harm/counter.c"))
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP} {
		path := filepath.Join(testprog.TempDir(t), "out.folded")
		tracer := testprog.Spawn(t, pinned(t, "record", "-p", p.PID, "-F", 5000, "--no-lines", "-o", path))
		awaitStop(t, p.PID)
		_ = syscall.Kill(tracer.PID, signal)
		status := testprog.Wait(tracer.Cmd)
		if profile, _ := os.ReadFile(path); status != 0 || !strings.Contains(string(profile), "main") {
			t.Errorf("after %v: status %d, profile %q", signal, status, profile)
		}
	}

	tracer := testprog.Spawn(t, pinned(t, "record", "-p", p.PID, "-F", 20000))
	for range 20 {
		awaitStop(t, p.PID)
		_ = syscall.Kill(tracer.PID, syscall.SIGTSTP)
		testprog.Eventually(t, "fpstack is suspended", func() bool { return testprog.State(tracer.PID, tracer.PID) == 'T' })
		if status, _ := procfs.ReadStatus(p.PID); status.Int("TracerPid") != 0 {
			t.Fatal("fpstack was suspended while it held the target")
		}
		_ = syscall.Kill(tracer.PID, syscall.SIGCONT)
		awaitStop(t, p.PID)
	}
	_ = tracer.Cmd.Process.Kill()
	testprog.Wait(tracer.Cmd)

	for redirection, want := range map[string]string{"| true": "", "> /dev/full": "no space left"} {
		script := fmt.Sprintf("%s record -p %d -d 50ms --no-lines %s", testprog.Binary(t), p.PID, redirection)
		if result := testprog.Run(t, testprog.Command("/bin/sh", "-c", script)); !strings.Contains(result.Stderr, want) {
			t.Errorf("%s: %+v", redirection, result)
		}
	}
	if lost := ask(p, "lost"); !strings.HasPrefix(lost, "0 of ") {
		t.Errorf("signals lost: %s", lost)
	}
}

func TestStoppedTargetStaysStopped(t *testing.T) {
	program := testprog.C(t, "harm/counter.c")
	stop := func(pid int) {
		_ = syscall.Kill(pid, syscall.SIGSTOP)
		testprog.Eventually(t, "the target stops", func() bool { return testprog.State(pid, pid) == 'T' })
	}
	p, _ := victim(t, program)
	stop(p.PID)
	if thread := testprog.Dump(t, p.PID, "--stop", "always", "--no-lines").Threads[0]; thread.State != "stopped" || thread.End != stack.Root {
		t.Errorf("the stopped thread reads as %+v", thread)
	}
	succeed(t, pinned(t, "record", "-p", p.PID, "-d", "100ms", "--mode", "wall", "--no-lines"))
	testprog.Eventually(t, "it is stopped still", func() bool { return testprog.State(p.PID, p.PID) == 'T' })

	// The shell would print the second line if anything let it run on.
	launched := testprog.Spawn(t, testprog.FpstackCommand(t, "-d", "300ms", "--no-lines", "-o", "/dev/stdout", "--", "/bin/sh", "-c", "echo ready $$; kill -STOP $$; echo continued"))
	pid, _ := strconv.Atoi(launched.Expect("ready"))
	if line := launched.Line(); !strings.Contains(line, "CPU time") {
		t.Fatalf("before the report came %q", line)
	}
	testprog.Eventually(t, "it is stopped still", func() bool { return testprog.State(pid, pid) == 'T' })
	_ = syscall.Kill(pid, syscall.SIGCONT)
	launched.Expect("continued")
}

func TestCoreBeingWrittenStaysWhole(t *testing.T) {
	testprog.Slow(t)
	const size = 100 << 20
	if pattern, _ := os.ReadFile("/proc/sys/kernel/core_pattern"); strings.ContainsAny(string(pattern), "|/@") {
		t.Skip("cores do not go to the working directory here")
	}
	coreSize := func(meddle func(pid int) *exec.Cmd) int64 {
		cmd := testprog.Pin(t, 0, testprog.Command(testprog.C(t, "harm/bulky.c"), strconv.Itoa(size)))
		cmd.Dir = testprog.TempDir(t)
		defer os.RemoveAll(cmd.Dir)
		p := testprog.Spawn(t, cmd)
		p.Expect("ready")
		testprog.Eventually(t, "the core is begun", func() bool {
			stat, _ := procfs.ReadStat(p.PID)
			return stat.Dying
		})
		testprog.Run(t, meddle(p.PID))
		testprog.Wait(cmd)
		cores, _ := os.ReadDir(cmd.Dir)
		if len(cores) != 1 {
			t.Fatalf("the cores are %v", cores)
		}
		info, _ := cores[0].Info()
		return info.Size()
	}
	if got := coreSize(func(pid int) *exec.Cmd {
		return pinned(t, "record", "-p", pid, "-F", 1000, "--mode", "wall", "--no-lines")
	}); got < size {
		t.Errorf("the core has only %d bytes", got)
	}
	launched := pinned(t, "record", "-F", 1000, "--mode", "wall", "--no-lines", "--", testprog.C(t, "harm/bulky.c"), size, "filtered")
	launched.Dir = testprog.TempDir(t)
	testprog.Run(t, launched)
	if cores, _ := os.ReadDir(launched.Dir); len(cores) != 1 {
		t.Errorf("the launched command's cores are %v", cores)
	} else if info, _ := cores[0].Info(); info.Size() < size {
		t.Errorf("the launched command's core has only %d bytes", info.Size())
	}
	testprog.Eventually(t, "the control cuts a core short", func() bool {
		return coreSize(func(pid int) *exec.Cmd { return naive(t, "once", pid) }) < size
	})
}
