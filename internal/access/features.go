package access

import (
	"strings"

	"github.com/fpstack/fpstack/internal/kernel"
	"github.com/fpstack/fpstack/internal/launch"
)

// These checks say what works on this kernel and with this binary, whoever the target is.

func checkKernel(*facts) Result {
	if err := kernel.Check(); err != nil {
		return Result{Name: "kernel", Verdict: Denied, Detail: err.Error(), Fix: "fpstack dump still reads a core file, such as gcore writes"}
	}
	if !kernel.HasSyscallFile() {
		return passed("kernel", "a sandbox such as gVisor, which gives its version as %s", kernel.Release())
	}
	return passed("kernel", "Linux %s", kernel.Release())
}

// A limit is what is lost if the kernel lacks a feature.
type limit struct {
	has  func() bool
	lost string
}

// command returns the check of one of our commands.
func command(name, works string, limits ...limit) check {
	return func(*facts) Result {
		var lost []string
		for _, l := range limits {
			if !l.has() {
				lost = append(lost, l.lost)
			}
		}
		if lost == nil {
			return passed(name, "%s", works)
		}
		return Result{Name: name, Verdict: Limited, Detail: strings.Join(lost, "; ")}
	}
}

var featureChecks = []check{
	command("dump", "blocked threads are read without a stop",
		limit{kernel.HasSyscallFile, "blocked threads must be stopped, which starts some timeouts again, and --stop never reads nothing"},
		limit{kernel.HasWaitChannel, "no kernel frames"}),
	command("record", "CPU and wall-clock profiles, top and crash reports",
		limit{kernel.HasSchedstat, "time spent waiting for a CPU is not known"},
		limit{kernel.HasSignalMasks, "a crash has no report if the program has just handled many such signals"}),
	command("trace", "functions, markers and system calls",
		limit{kernel.CanSetBreakpoints, "this kernel allows no breakpoints, so a place that cannot be patched is refused"}),
	command("maps", "mappings and their pages",
		limit{kernel.HasPagemap, "it is not known whether a page is resident"}),
	checkBinary,
}

func checkBinary(*facts) Result {
	if launch.KnowsInheritedSignals() {
		return passed("binary", "it has its symbol table")
	}
	return Result{Name: "binary", Verdict: Limited, Fix: "build it without -ldflags=-s, and do not strip it",
		Detail: "fpstack has been stripped, so a command that it launches may get signals that were ignored or blocked for fpstack"}
}
