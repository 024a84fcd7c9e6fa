package endtoend_test

import (
	"flag"
	"fmt"
	"hash/crc32"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/fpstack/fpstack/internal/procfs"
	"github.com/fpstack/fpstack/internal/stub"
	"github.com/fpstack/fpstack/internal/syscalls"
	"github.com/fpstack/fpstack/internal/testprog"
	"github.com/fpstack/fpstack/ptrace"
)

var rounds = flag.Int("rounds", 1, "how often TestSampledProgramsGiveTheSameOutput runs each program in each way")

// A run is a shell script under way. It begins its work at a line of input, and prints its status last.
type run struct {
	t      *testing.T
	cmd    *exec.Cmd
	shell  int
	stdin  io.WriteCloser
	output chan string
}

// startRun starts the script, as a command of fpstack if there are arguments for that.
func startRun(t *testing.T, script string, fpstack ...any) *run {
	words := []string{"/bin/sh", "-c", `printf '%10d' $$; read go; ` + script + `; echo "status $?"`}
	r := &run{t: t, cmd: testprog.Command(words[0], words[1:]...), output: make(chan string, 1)}
	if len(fpstack) > 0 {
		r.cmd = testprog.FpstackCommand(t, append(fpstack, "--", words[0], words[1], words[2])...)
	}
	r.cmd.Dir = testprog.TempDir(t)
	r.stdin, _ = r.cmd.StdinPipe()
	stdout, _ := r.cmd.StdoutPipe()
	if err := r.cmd.Start(); err != nil {
		t.Fatal(err)
	}
	watchdog := time.AfterFunc(time.Minute, func() { _ = syscall.Kill(-r.cmd.Process.Pid, syscall.SIGKILL) })
	if _, err := fmt.Fscan(io.LimitReader(stdout, 10), &r.shell); err != nil {
		t.Fatal(err)
	}
	go func() {
		sum := crc32.NewIEEE()
		size, _ := io.Copy(sum, stdout)
		watchdog.Stop()
		r.output <- fmt.Sprintf("%d bytes with checksum %x", size, sum.Sum32())
	}()
	return r
}

func (r *run) begin() *run {
	_, _ = fmt.Fprintln(r.stdin)
	return r
}

// end waits for the script, and describes all that it printed.
func (r *run) end() string {
	defer os.RemoveAll(r.cmd.Dir)
	defer testprog.Wait(r.cmd)
	return <-r.output
}

// under starts another program that works on the script, and ends it afterwards.
func (r *run) under(tracer *exec.Cmd, meanwhile func(tracer int)) string {
	p := testprog.Spawn(r.t, tracer)
	defer testprog.Wait(tracer)
	defer func() { _ = tracer.Process.Kill() }()
	testprog.Eventually(r.t, "the tracer has started", func() bool { return cpuTime(p.PID) > 8*time.Millisecond })
	r.begin()
	meanwhile(p.PID)
	return r.end()
}

func cpuTime(pid int) time.Duration {
	used, _ := procfs.CPUTime(pid)
	return used
}

// killAtRandom kills fpstack at a random moment. That is any but those between a stop in a
// transfer and its repair, which no tracer survives. To tell, fpstack is frozen first.
func (r *run) killAtRandom(fpstack int, within time.Duration) {
	for time.Sleep(rand.N(within)); ; time.Sleep(rand.N(2 * time.Millisecond)) {
		_ = syscall.Kill(fpstack, syscall.SIGSTOP)
		testprog.Eventually(r.t, "fpstack is frozen", func() bool { return allThreadsStill(fpstack) })
		if !r.awaitsRepair() {
			_ = syscall.Kill(fpstack, syscall.SIGKILL)
			return
		}
		_ = syscall.Kill(fpstack, syscall.SIGCONT)
	}
}

func allThreadsStill(pid int) bool {
	tasks, _ := os.ReadDir(procfs.Path(pid) + "/task")
	for _, task := range tasks {
		if state := testprog.State(pid, task.Name()); state != 'T' && state != 'Z' && state != 0 {
			return false
		}
	}
	return true
}

func (r *run) awaitsRepair() bool {
	for _, pid := range procfs.Descendants([]int{r.shell}) {
		// A stop that has been asked for comes before the process has done much more.
		before := cpuTime(pid)
		testprog.Eventually(r.t, "the process moves on", func() bool {
			state := procfs.ReadState(pid)
			return state != 'R' && state != 'D' || cpuTime(pid) > before+time.Millisecond
		})
		process, err := ptrace.Open(pid)
		if err != nil {
			continue
		}
		arch := process.Arch()
		_ = process.Close()
		text, _ := os.ReadFile(procfs.Path(pid) + "/syscall")
		at, _ := procfs.ParseSyscall(text)
		_, inTransfer := (&syscalls.Call{Arch: arch, Number: at.Number}).Transfer()
		base, _ := stub.For(arch).Base(at.PC)
		if repaired := at.PC-base < 8; procfs.ReadState(pid) == 't' && inTransfer && !repaired {
			return true
		}
	}
	return false
}

// Programs that cope with a short transfer get their input from dd, which does not, so that the control harms them all.
func TestSampledProgramsGiveTheSameOutput(t *testing.T) {
	testprog.Slow(t)
	testprog.NeedNoYama(t)
	const zeros = "dd if=/dev/zero bs=4M count=8 status=none"
	need := func(name string) string { return testprog.Need(t, name) }
	for name, script := range map[string]string{
		"python":    testprog.Need(t, "/usr/bin/python3", "python3") + ` -Suc 'for i in range(40): print(i, str(list(range(30000))))'`,
		"dd":        "dd if=/dev/zero bs=16M count=6 status=none",
		"cat":       zeros + " | cat",
		"tar":       zeros + " of=file && " + need("tar") + " c --mtime=@0 -b 512 file",
		"gzip":      zeros + " | " + need("gzip") + " -1",
		"openssl":   zeros + " | " + need("openssl") + " enc -aes-128-ctr -K 00112233445566778899aabbccddeeff -iv 00112233445566778899aabbccddeeff",
		"pipeline":  zeros + ` | tr '\0' a | fold -w 65000 | cksum`,
		"sanitizer": testprog.C(t, "harm/euid.c", "-fsanitize=address"),
	} {
		t.Run(name, func(t *testing.T) {
			start := time.Now()
			alone := startRun(t, script).begin().end()
			took := time.Since(start)
			same := func(how, got string) {
				t.Helper()
				if got != alone {
					t.Errorf("%s: %s, but alone %s", how, got, alone)
				}
			}
			flags := []any{"record", "-F", 2000, "--no-lines", "-o", "/dev/null"}
			record := func(r *run) *exec.Cmd {
				cmd := testprog.FpstackCommand(t, append(flags, "-f", "-p", r.shell)...)
				cmd.Stderr = io.Discard
				return cmd
			}
			for range *rounds {
				r := startRun(t, script, flags...)
				same("as a command", r.begin().end())
				if status := r.cmd.ProcessState.ExitCode(); status != 0 {
					t.Errorf("fpstack's status is %d", status)
				}
				r = startRun(t, script)
				same("by its PID", r.under(record(r), func(int) {}))

				r = startRun(t, script, flags...).begin()
				r.killAtRandom(r.cmd.Process.Pid, took)
				same("as the command of a killed fpstack", r.end())
				if name != "sanitizer" { // a frozen tracer may hold one of its threads through the leak check
					r = startRun(t, script)
					same("by its PID, with fpstack killed", r.under(record(r), func(pid int) { r.killAtRandom(pid, took) }))
				}
			}
			testprog.Eventually(t, "the control changes the output", func() bool {
				if name == "sanitizer" {
					return startRun(t, need("strace")+" -f -o /dev/null "+script).begin().end() != alone
				}
				r := startRun(t, script)
				return r.under(testprog.Command(testprog.C(t, "harm/naive.c"), "tree", strconv.Itoa(r.shell)), func(int) {}) != alone
			})
		})
	}
}
