package testprog

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"sync"
	"syscall"
	"testing"
)

// A test binary that is killed, or that times out, runs no cleanups. So a second process of it, the reaper, is told of
// each process group that a test starts, and kills those that are left when its input ends.
// A parent-death signal would miss the children's children, and would come whenever the thread that forked ends.
const reaperName = "fpstack-test-reaper"

func init() {
	if os.Args[0] != reaperName {
		return
	}
	groups := map[int]bool{}
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		if group, _ := strconv.Atoi(lines.Text()); group > 0 {
			groups[group] = true
		} else {
			delete(groups, -group)
		}
	}
	for group := range groups {
		_ = syscall.Kill(-group, syscall.SIGKILL)
	}
	os.Exit(0)
}

var reaper = sync.OnceValues(func() (io.Writer, error) {
	cmd := exec.Command("/proc/self/exe")
	cmd.Args[0] = reaperName
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true} // out of the reach of Ctrl-C
	input, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	return input, cmd.Start()
})

// killWithUs has a process group killed if this process ends before forget is called.
func killWithUs(t testing.TB, group int) (forget func()) {
	t.Helper()
	input, err := reaper()
	if err == nil {
		_, err = fmt.Fprintln(input, group)
	}
	if err != nil {
		t.Errorf("the reaper: %v", err)
		return func() {}
	}
	return func() { _, _ = fmt.Fprintln(input, -group) }
}
