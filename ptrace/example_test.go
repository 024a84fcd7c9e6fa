package ptrace_test

import (
	"bufio"
	"errors"
	"fmt"
	"log"
	"os/exec"

	"github.com/fpstack/fpstack/ptrace"
)

// Capture a thread: without a stop if it is blocked, and else with one.
func Example() {
	shell := exec.Command("sh", "-c", "echo ready; while :; do :; done")
	output, _ := shell.StdoutPipe()
	if err := shell.Start(); err != nil {
		log.Fatal(err)
	}
	defer func() {
		_ = shell.Process.Kill()
		_ = shell.Wait()
	}()
	_, _ = bufio.NewReader(output).ReadString('\n')

	process, err := ptrace.Open(shell.Process.Pid)
	if err != nil {
		log.Fatal(err)
	}
	defer process.Close()
	mappings, _ := process.Mappings()

	var capture ptrace.Capture
	thread := process.Thread(process.PID())
	if _, err = thread.Peek(&capture); errors.Is(err, ptrace.ErrRunning) {
		ptrace.Trace(func(tracer *ptrace.Tracer) bool {
			err = tracer.Stop(thread, &capture)
			return false
		})
	}
	if err != nil {
		log.Fatal(err)
	}
	sp := capture.Regs.SP()
	fmt.Println(mappings.Find(sp).Path, len(capture.Stack.Bytes(sp)) > 0)
	// Output: [stack] true
}
