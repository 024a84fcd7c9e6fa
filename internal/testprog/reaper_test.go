package testprog

import (
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"
)

func TestProgramsEndWithAKilledTestBinary(t *testing.T) {
	const mark = "FPSTACK_TEST_TO_BE_KILLED"
	if os.Getenv(mark) != "" {
		shell := Spawn(t, Command("/bin/sh", "-c", "sleep 100 & echo $$ $!; wait"))
		fmt.Println("started", shell.Line())
		shell.Rest()
		return
	}
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	cmd := exec.Command(self, "-test.run=^"+t.Name()+"$")
	cmd.Env, cmd.SysProcAttr = append(os.Environ(), mark+"=1"), &syscall.SysProcAttr{Setpgid: true}
	tests := Spawn(t, cmd)
	pids := strings.Fields(tests.Expect("started"))
	_ = syscall.Kill(-tests.PID, syscall.SIGKILL)
	if len(pids) != 2 {
		t.Fatalf("want a child and a grandchild: %q", pids)
	}
	for _, text := range pids {
		pid, _ := strconv.Atoi(text)
		Eventually(t, "process "+text+" ends", func() bool { return State(pid, pid) == 0 || State(pid, pid) == 'Z' })
	}
}
