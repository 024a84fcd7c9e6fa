package testprog

import (
	"os/exec"
	"strconv"
	"testing"

	"golang.org/x/sys/unix"
)

// Pin makes a command run on the nth of our CPUs alone. The races of a stop show
// only with tracer and target on different ones.
func Pin(t testing.TB, nth int, cmd *exec.Cmd) *exec.Cmd {
	t.Helper()
	var ours unix.CPUSet
	if err := unix.SchedGetaffinity(0, &ours); err != nil || ours.Count() <= nth {
		Missing(t, "this takes %d CPUs", nth+1)
	}
	cpu := -1
	for ; nth >= 0; nth-- {
		for cpu++; !ours.IsSet(cpu); {
			cpu++
		}
	}
	cmd.Args = append([]string{"taskset", "-c", strconv.Itoa(cpu), cmd.Path}, cmd.Args[1:]...)
	cmd.Path = Need(t, "taskset")
	return cmd
}
