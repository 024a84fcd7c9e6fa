package jobs_test

import (
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/fpstack/fpstack/internal/procfs"
	"github.com/fpstack/fpstack/internal/testprog"
)

// A terminal is an interactive shell with job control.
type terminal struct {
	t      *testing.T
	master *os.File
	unread string
}

func newTerminal(t *testing.T) *terminal {
	t.Helper()
	fd, err := unix.Open("/dev/ptmx", unix.O_RDWR|unix.O_NOCTTY|unix.O_CLOEXEC|unix.O_NONBLOCK, 0)
	if err != nil {
		t.Fatal(err)
	}
	_ = unix.IoctlSetPointerInt(fd, unix.TIOCSPTLCK, 0)
	number, _ := unix.IoctlGetUint32(fd, unix.TIOCGPTN)
	slave, err := os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer slave.Close()
	shell := testprog.Command(testprog.Need(t, "bash"), "--norc", "--noediting", "-i")
	shell.Stdin, shell.Stdout, shell.Stderr = slave, slave, slave
	shell.Env = append(shell.Env, "PS1=[$?]> ", "TERM=xterm", "NO_COLOR=")
	shell.SysProcAttr.Setpgid, shell.SysProcAttr.Setsid, shell.SysProcAttr.Setctty = false, true, true
	if err := shell.Start(); err != nil {
		t.Fatal(err)
	}
	term := &terminal{t: t, master: os.NewFile(uintptr(fd), "terminal")}
	t.Cleanup(func() {
		_ = term.master.Close() // the hang-up ends the shell and its jobs
		_ = shell.Wait()
	})
	term.expect(`\[0\]> `)
	return term
}

// expect reads up to a match, and returns all that it read.
func (term *terminal) expect(pattern string) string {
	term.t.Helper()
	_ = term.master.SetReadDeadline(time.Now().Add(time.Minute))
	for buf := make([]byte, 4096); ; {
		if at := regexp.MustCompile(pattern).FindStringIndex(term.unread); at != nil {
			read := term.unread[:at[1]]
			term.unread = term.unread[at[1]:]
			return read
		}
		n, err := term.master.Read(buf)
		if err != nil {
			term.t.Fatalf("no %q in %q: %v", pattern, term.unread, err)
		}
		term.unread += string(buf[:n])
	}
}

func (term *terminal) press(keys, then string) string {
	term.t.Helper()
	_, _ = term.master.WriteString(keys)
	return term.expect(then)
}

// start runs a command that ends in prompt.c, and returns the PID of that once it answers.
func (term *terminal) start(command string) int {
	term.t.Helper()
	_, ready, _ := strings.Cut(term.press(command+"\n", `ready \d+\s`), "ready ")
	pid, _ := strconv.Atoi(strings.Fields(ready)[0])
	term.press("one\n", "heard one")
	return pid
}

func awaitStop(t *testing.T, pid int) {
	t.Helper()
	testprog.Eventually(t, fmt.Sprint(pid, " stops"), func() bool { return strings.Contains("Tt", string(testprog.State(pid, pid))) })
}

// The control, with no launcher, shows that the script expects what the program does alone.
func TestJobControlIsAsWithoutUs(t *testing.T) {
	program := testprog.C(t, "harm/prompt.c")
	for name, launcher := range map[string]string{
		"control": "", "attached": testprog.Binary(t) + " --no-lines -- ", "unattached": testprog.Binary(t) + " --no-lines --no-attach -- ",
		"after the time is up": testprog.Binary(t) + " --no-lines -d 1ms -- ",
		"probed":               testprog.Binary(t) + " trace malloc --no-lines -- ",
		"after the last hit":   testprog.Binary(t) + " trace malloc --no-lines -n 1 -- ",
	} {
		t.Run(name, func(t *testing.T) {
			term := newTerminal(t)
			pid := term.start(launcher + program)
			term.press("\x1a", `(?s)Stopped.*\[148\]> `)
			// The front end of trace stops at once. Until the program has had a CPU, it would take the shell's line.
			awaitStop(t, pid)
			term.press("bg; wait; jobs; echo waited $((1+1))\n", `(?s)Stopped.*waited 2`) // it reads from the terminal
			term.press("fg\n", `prompt\r\n`)
			term.press("two\n", "heard two")
			term.press("stop\n", `(?s)Stopped.*\[1\d\d\]> `)
			term.press("fg\n", "heard stop")
			term.press("\x03", "caught it")
			term.press("three\n", "heard three")
			report := term.press("\x03", `\[130\]> `)
			if strings.HasSuffix(name, "attached") && !strings.Contains(report, "sample") {
				t.Errorf("no report after Ctrl-C: %q", report)
			}
			term.press("for i in 1; do "+launcher+"sh -c 'echo $((6*7)); exec sleep 60'; echo went on; done\n", `42\r\n`)
			if rest := term.press("\x03", `\[\d+\]> `); strings.Contains(rest, "went on") {
				t.Errorf("Ctrl-C did not end the loop: %q", rest)
			}
		})
	}
}

// A shell's bg continues a job's processes one after another. If the command is quick to read the
// terminal, the SIGTTIN that it raises for us is discarded by our own SIGCONT.
func TestWeStopWithACommandThatWasContinuedFirst(t *testing.T) {
	for _, flags := range []string{"--no-attach", "-d 1ms", "trace malloc -n 1"} {
		t.Run(flags, func(t *testing.T) {
			term := newTerminal(t)
			pid := term.start(testprog.Binary(t) + " " + flags + " --no-lines -- " + testprog.C(t, "harm/prompt.c"))
			ours, _ := unix.Getpgid(pid)
			testprog.Eventually(t, "we have detached", func() bool {
				status, _ := procfs.ReadStatus(pid)
				return flags == "--no-attach" || status.Int("TracerPid") == 0
			})
			term.press("\x1a", `(?s)Stopped.*\[148\]> `)
			awaitStop(t, pid)
			// The helper of trace is in no job. It looks too seldom to see the moment between the two.
			stat, _ := procfs.ReadStat(pid)
			_ = unix.Kill(stat.Parent, unix.SIGSTOP)
			awaitStop(t, stat.Parent)
			_ = unix.Kill(pid, unix.SIGCONT)
			awaitStop(t, pid)
			_ = unix.Kill(ours, unix.SIGCONT)
			if stat.Parent != ours {
				_ = unix.Kill(stat.Parent, unix.SIGCONT)
			}
			awaitStop(t, ours)
		})
	}
}

// Under tostop a write from the background raises SIGTTOU, and is tried again for ever if that is caught.
func TestAWriteFromTheBackgroundDoesNotSpin(t *testing.T) {
	term := newTerminal(t)
	background := func(flags string) string {
		return "stty tostop; " + testprog.Binary(t) + " --no-lines " + flags + " -- sleep 60 & wait; jobs; kill -9 %%; echo waited $((1+1))\n"
	}
	term.press(background("--dump-after 1ms --kill --format folded"), `(?s)still running.*waited 2`)
	term.press(background("-d 1ms"), `(?s)Stopped.*waited 2`)
}

func TestTerminalShowsProgressAndColour(t *testing.T) {
	p := testprog.Start(t, testprog.C(t, "awkward/awkward.c"), "plain")
	term := newTerminal(t)
	term.press(fmt.Sprintln(testprog.Binary(t), "record --no-lines -p", p.PID), `sampling: .*, [1-9]\d* samples`)
	if report := term.press("\x03", `\[0\]> `); !strings.Contains(report, "spin") {
		t.Errorf("no report after Ctrl-C: %q", report)
	}
	for setting, colour := range map[string]bool{"": true, "NO_COLOR=1": false, "TERM=dumb": false} {
		text := term.press(fmt.Sprintln(setting, testprog.Binary(t), "--no-lines", p.PID), `\[0\]> `)
		if strings.Contains(text, "\x1b[") != colour {
			t.Errorf("with %q: %q", setting, text)
		}
	}
}

func TestSignalToUsAloneLeavesTheCommandRunning(t *testing.T) {
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP} {
		var report strings.Builder
		cmd := testprog.FpstackCommand(t, "--no-lines", "--", testprog.C(t, "harm/prompt.c"))
		cmd.Stderr = &report
		p := testprog.Spawn(t, cmd)
		pid, _ := strconv.Atoi(p.Expect("ready"))
		_ = syscall.Kill(p.PID, signal)
		testprog.Eventually(t, "fpstack ends", func() bool { return testprog.State(p.PID, p.PID) == 'Z' })
		p.Send("still there")
		p.Expect("heard still there")
		_ = syscall.Kill(pid, syscall.SIGKILL)
		if status := testprog.Wait(cmd); status != 128+int(signal) || !strings.Contains(report.String(), fmt.Sprint("runs on as pid ", pid)) {
			t.Errorf("%v: status %d, %s", signal, status, report.String())
		}
	}
}
