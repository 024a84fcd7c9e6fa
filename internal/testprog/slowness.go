package testprog

import (
	"os"
	"os/exec"
	"sync"
	"testing"
	"time"
)

const exitsAtOnce = "fpstack-test-exit" // as the program's name

func init() {
	if os.Args[0] == exitsAtOnce {
		os.Exit(0)
	}
}

// slowness is 1 on a real machine, and more on an emulated one. It goes by
// the CPU time that this binary takes to start, which a load hardly changes.
var slowness = sync.OnceValue(func() int {
	const mostOnARealMachine, most = 10 * time.Millisecond, 20
	cmd := exec.Command("/proc/self/exe")
	cmd.Args[0] = exitsAtOnce
	if cmd.Run() != nil {
		return 1
	}
	return min(1+int((cmd.ProcessState.UserTime()+cmd.ProcessState.SystemTime())/mostOnARealMachine), most)
})

// Stretched lengthens a time, in any unit, for which a program must work or be watched, on a machine that gets less done in it.
func Stretched[T int | time.Duration](length T) T { return length * T(slowness()) }

// NeedRealSpeed is for a test of what happens only above some rate.
func NeedRealSpeed(t testing.TB) {
	t.Helper()
	if slowness() >= 5 {
		Missing(t, "this machine is too slow, as an emulated one is")
	}
}

// patience bounds every wait, so that a fault fails its test instead of hanging the run.
func patience() time.Duration { return min(Stretched(90*time.Second), 10*time.Minute) }
