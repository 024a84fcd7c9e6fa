package unwind_test

import (
	"errors"
	"fmt"
	"log"
	"os/exec"

	"github.com/fpstack/fpstack/ptrace"
	"github.com/fpstack/fpstack/symbols"
	"github.com/fpstack/fpstack/unwind"
)

// This walks the stack of a process that is blocked, without stopping it.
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
	mappings, _ := process.Mappings()
	target := symbols.Target{Arch: process.Arch(), Memory: process, Proc: process.Dir()}
	space := symbols.NewCache(symbols.Options{}).NewSpace(target, mappings)

	walker := unwind.NewCache().NewWalker(space, unwind.Options{})
	inProgram := false
	for walker.Start(&capture.Regs, &capture.Stack); walker.Next(); {
		inProgram = inProgram || walker.Frame().Image == space.Main()
	}
	fmt.Println(inProgram, walker.End().Reason, err)
	// Output: true root <nil>
}
