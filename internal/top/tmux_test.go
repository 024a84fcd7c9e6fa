package top

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/fpstack/fpstack/internal/testprog"
)

// A pane is a real terminal, of a tmux server of its own.
type pane struct {
	t         *testing.T
	tmux, dir string
}

// startPane runs fpstack between two looks at the terminal's settings.
func startPane(t *testing.T, args string) pane {
	p := pane{t, testprog.Need(t, "tmux"), testprog.TempDir(t)}
	script := fmt.Sprintf(`trap : INT; echo earlier text; before=$(stty -g); %s %s; status=$?
		[ "$before" = "$(stty -g)" ] && echo "restored, status $status"; exec cat`, testprog.Binary(t), args)
	p.run("new-session", "-d", "-x", "100", "-y", "60", "-c", p.dir, "sh", "-c", script)
	t.Cleanup(func() { p.run("kill-server") })
	return p
}

func (p pane) run(args ...string) string {
	p.t.Helper()
	return testprog.Must(p.t, testprog.Command(p.tmux, append([]string{"-u", "-f", os.DevNull, "-S", filepath.Join(p.dir, "socket")}, args...)...))
}

// await returns the screen once it matches.
func (p pane) await(pattern string) (screen string) {
	p.t.Helper()
	wanted := regexp.MustCompile("(?s)" + pattern)
	for deadline := time.Now().Add(time.Minute); !wanted.MatchString(screen); time.Sleep(30 * time.Millisecond) {
		screen = p.run("capture-pane", "-p")
		if time.Now().After(deadline) {
			p.t.Fatalf("the screen never matched %q:\n%s", pattern, screen)
		}
	}
	return screen
}

func (p pane) awaitRestored(pattern string) string {
	p.t.Helper()
	screen := p.await(pattern)
	if modes := p.run("display", "-p", "#{alternate_on} #{cursor_flag} #{wrap_flag}"); modes != "0 1 1\n" {
		p.t.Errorf("the alternate screen, the cursor and wrapping are %s", modes)
	}
	return screen
}

func TestUnderTmux(t *testing.T) {
	t.Parallel()
	kitchen := testprog.Start(t, testprog.C(t, "report/kitchen.c"))
	p := startPane(t, fmt.Sprint("top ", kitchen.PID))
	p.await(`sink +wash.*▾Self.*kitchen +chop.*q quit`)
	p.run("send-keys", "/", "chop", "Enter", "Enter")
	p.await(`Callers of chop.*chop\n.*cook\n.*main\n`)
	p.run("send-keys", "Escape")
	p.await(`/chop`)
	p.run("send-keys", "BSpace", "Left", "Space")
	p.await(`PAUSED.*▾Function.*chop.*cook.*main`)

	// Paused, so only the resize can cause these drawings.
	p.run("resize-window", "-x", "30", "-y", "8")
	p.await(`^kitchen [^\n]*\n([^\n]*\n){6}q quit[^\n]*…\n$`)
	p.run("resize-window", "-x", "120", "-y", "40")
	p.await(`^kitchen [^\n]*\n([^\n]*\n){38}q quit[^\n]*all time\n$`)

	p.run("send-keys", "q")
	p.awaitRestored(`^earlier text\nrestored, status 0\n`)
	if state := testprog.State(kitchen.PID, kitchen.PID); state != 'R' {
		t.Errorf("the target is left in state %c", state)
	}
}

func TestLaunchedCommandRunsOnAfterQuitting(t *testing.T) {
	t.Parallel()
	p := startPane(t, "top -o saved.folded -- "+testprog.C(t, "report/kitchen.c"))
	if screen := p.await(`kitchen +chop`); strings.Contains(screen, "ready") {
		t.Errorf("the command wrote on the display:\n%s", screen)
	}
	p.run("send-keys", "q")
	screen := p.awaitRestored(`earlier text\nready \d+\n.*runs on`)
	pid, _ := strconv.Atoi(regexp.MustCompile(`ready (\d+)`).FindStringSubmatch(screen)[1])
	if err := syscall.Kill(pid, syscall.SIGUSR1); err != nil {
		t.Fatal(err)
	}
	p.await(`served\nrestored, status 7`)
	if saved, err := os.ReadFile(filepath.Join(p.dir, "saved.folded")); !strings.Contains(string(saved), "main;cook;chop ") {
		t.Errorf("%v\n%s", err, saved)
	}
}

func TestCtrlCLeavesTheReport(t *testing.T) {
	t.Parallel()
	p := startPane(t, "top -- "+testprog.C(t, "report/kitchen.c"))
	p.await(`kitchen +chop`)
	p.run("send-keys", "C-c")
	p.awaitRestored(`Hottest functions.*restored, status 130`)
}

func TestAnErrorRestoresTheTerminal(t *testing.T) {
	startPane(t, "top -- /no/such/program").awaitRestored(`^earlier text\nfpstack: /no/such/program: no such file\nrestored, status 127`)
}

func TestWithoutATerminal(t *testing.T) {
	cmd := testprog.FpstackCommand(t, "top", "--", "true")
	cmd.SysProcAttr.Setpgid, cmd.SysProcAttr.Setsid = false, true
	if got := testprog.Run(t, cmd); got.Status != 125 || !strings.Contains(got.Stderr, "needs a terminal") {
		t.Errorf("%+v", got)
	}
}
