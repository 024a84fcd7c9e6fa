package engine_test

import (
	"fmt"
	"os"
	"syscall"
	"testing"

	"github.com/fpstack/fpstack/internal/testprog"
)

// midFork traces a program until it is in a fork that has copied a software breakpoint.
func midFork(t *testing.T) (*testprog.Program, *tracing) {
	if os.Getuid() != 0 {
		testprog.Missing(t, "holding up a fork takes root")
	}
	cmd := testprog.Command(testprog.C(t, "trace/slowfork.c", "-ldl"), testprog.C(t, "trace/plugin.c", "-shared", "-fPIC"))
	user := cmd.SysProcAttr.Credential
	cmd.Args, cmd.SysProcAttr.Credential = append(cmd.Args, fmt.Sprint(user.Uid), fmt.Sprint(user.Gid)), nil
	p := testprog.Spawn(t, cmd)
	if p.Expect("ready") != "" {
		testprog.Missing(t, "userfaultfd is not allowed")
	}
	tr := attach(t, p.PID, "plugin_work", "--breakpoints=software", "--follow")
	p.Send("")
	p.Expect("forking")
	return p, tr
}

func TestAForkThatRacesADlcloseIsProbedAndUnharmed(t *testing.T) {
	testprog.Slow(t)
	t.Parallel()
	p, tr := midFork(t)
	p.Send("unload")
	if status := p.Expect("status"); status != "0" {
		t.Errorf("the child's status is %s", status)
	}
	tr.end().want(t, map[string]int{"plugin_work": 1})
}

func TestAForkThatOutlastsTheTraceIsWaitedFor(t *testing.T) {
	t.Parallel()
	p, tr := midFork(t)
	_ = syscall.Kill(-tr.PID, syscall.SIGINT)
	testprog.Eventually(t, "the main thread is let go", func() bool { return tracerOf(p.PID) == 0 })
	p.Send("keep")
	if status := p.Expect("status"); status != "0" {
		t.Errorf("the child's status is %s", status)
	}
	tr.Expect("fpstack: cost to the target")
}
