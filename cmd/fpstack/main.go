// Command fpstack dumps and samples the stacks of Linux processes, with nothing but ptrace.
package main

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"

	"github.com/spf13/cobra"

	"github.com/fpstack/fpstack/internal/jobs"
	"github.com/fpstack/fpstack/internal/launch"
	"github.com/fpstack/fpstack/internal/printable"
	"github.com/fpstack/fpstack/internal/tracee"
)

// The exit statuses that are our own.
const (
	failed = 1
	misuse = 2
	// failedAsLauncher keeps our failure apart from a launched command's, as env does.
	failedAsLauncher = 125
)

// An exit ends the program with a status, and with a message if it has an error.
type exit struct {
	status int
	err    error
}

func (e *exit) Error() string {
	if e.err == nil {
		return ""
	}
	return e.err.Error()
}

func usagef(format string, args ...any) error { return &exit{misuse, fmt.Errorf(format, args...)} }

// asLauncher gives an error the status that it has when we were to launch a command.
func asLauncher(err error) error {
	if cannotRun, ok := errors.AsType[*launch.Error](err); ok {
		return &exit{cannotRun.Status, err}
	}
	if _, hasStatus := errors.AsType[*exit](err); hasStatus || err == nil {
		return err
	}
	return &exit{failedAsLauncher, err}
}

func main() {
	runtime.MemProfileRate = 0
	tracee.GrowStack()
	root := newRoot()
	if len(os.Args) > 1 && strings.HasPrefix(os.Args[1], cobra.ShellCompRequestCmd) {
		completeValues(root)
	}
	root.SetArgs(expand(root, os.Args[1:]))
	err := root.Execute()
	if err == nil {
		return
	}
	for line := range strings.Lines(err.Error()) {
		say(strings.TrimSuffix(line, "\n"))
	}
	if e, ok := errors.AsType[*exit](err); ok {
		jobs.Exit(e.status)
	}
	os.Exit(failed)
}

// say tells the user one line, apart from the report.
func say(line string) { fmt.Fprintln(os.Stderr, "fpstack:", printable.Text(line)) }
