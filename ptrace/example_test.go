package ptrace_test

import (
	"bufio"
	"errors"
	"fmt"
	"log"
	"os/exec"

	"github.com/fpstack/fpstack/ptrace"
)

// busyShell starts a process to look at.
func busyShell() (pid int, end func()) {
	shell := exec.Command("sh", "-c", "echo ready; while :; do :; done")
	output, _ := shell.StdoutPipe()
	if err := shell.Start(); err != nil {
		log.Fatal(err)
	}
	_, _ = bufio.NewReader(output).ReadString('\n')
	return shell.Process.Pid, func() { _, _ = shell.Process.Kill(), shell.Wait() }
}

// Capture every thread: without a stop if it is blocked, and else with one.
func Example() {
	pid, end := busyShell()
	defer end()

	process, err := ptrace.Open(pid)
	if err != nil {
		log.Fatal(err)
	}
	defer process.Close()
	mappings, _ := process.Mappings()
	threads, _ := process.Threads()

	var capture ptrace.Capture
	for _, thread := range threads {
		_, err = thread.Peek(&capture)
		if errors.Is(err, ptrace.ErrRunning) {
			ptrace.Trace(func(tracer *ptrace.Tracer) (more bool) {
				err = tracer.Stop(thread, &capture)
				return false
			})
		}
		if err != nil {
			log.Fatal(err)
		}
		status, _ := thread.Status()
		sp := capture.Regs.SP()
		fmt.Println(status.Name, mappings.Find(sp).Path, len(capture.Stack.Bytes(sp)) > 0)
	}
	// Output: sh [stack] true
}

// Memory is read by address, while the process runs on. The first mapping is the start of the program's file.
func ExampleProcess_ReadAt() {
	pid, end := busyShell()
	defer end()

	process, err := ptrace.Open(pid)
	if err != nil {
		log.Fatal(err)
	}
	defer process.Close()
	mappings, _ := process.Mappings()

	magic := make([]byte, 4)
	_, err = process.ReadAt(magic, int64(mappings[0].Start))
	fmt.Printf("%q %v\n", magic, err)
	// Output: "\x7fELF" <nil>
}
