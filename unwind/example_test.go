package unwind_test

import (
	"errors"
	"fmt"
	"log"
	"os/exec"
	"slices"

	"github.com/fpstack/fpstack/ptrace"
	"github.com/fpstack/fpstack/symbols"
	"github.com/fpstack/fpstack/unwind"
)

// This walks and names the stack of a process that is blocked, without stopping it.
func Example() {
	cat := exec.Command("cat")
	input, _ := cat.StdinPipe()
	output, _ := cat.StdoutPipe()
	if err := cat.Start(); err != nil {
		log.Fatal(err)
	}
	defer func() { _, _ = input.Close(), cat.Wait() }()
	// Once cat has echoed a line, its libraries are mapped.
	_, _ = fmt.Fprintln(input)
	_, _ = fmt.Fscanln(output)

	process, err := ptrace.Open(cat.Process.Pid)
	if err != nil {
		log.Fatal(err)
	}
	defer process.Close()
	var capture ptrace.Capture
	for thread := process.Thread(process.PID()); ; {
		if _, err = thread.Peek(&capture); !errors.Is(err, ptrace.ErrRunning) {
			break
		}
	}
	if err != nil {
		log.Fatal(err)
	}
	mappings, err := process.Mappings()
	if err != nil {
		log.Fatal(err)
	}
	modules := symbols.NewCache(symbols.Options{})
	defer modules.Close()
	space := modules.NewSpace(symbols.Target{Arch: process.Arch(), Memory: process, Proc: process.Dir()}, mappings)

	var functions []string // innermost first
	walker := unwind.NewCache().NewWalker(space, unwind.Options{})
	for walker.Start(&capture.Regs, &capture.Stack); walker.Next(); {
		if frame := walker.Frame(); frame.Image != nil {
			for _, call := range frame.Image.Name([]uint64{frame.Address() - frame.Image.Bias})[0] {
				functions = append(functions, call.Function)
			}
		}
	}
	fmt.Println(slices.Contains(functions, "__libc_start_main"), walker.End().Reason)
	// Output: true root
}
