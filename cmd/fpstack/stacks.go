package main

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/pflag"

	"github.com/fpstack/fpstack/internal/target"
	"github.com/fpstack/fpstack/symbols"
	"github.com/fpstack/fpstack/unwind"
)

// symbolFlags say where names come from.
type symbolFlags struct{ symbols.Options }

func (f *symbolFlags) register(flags *pflag.FlagSet) {
	flags.BoolVar(&f.NoLines, "no-lines", false, "name from symbol tables only, with no DWARF; the fastest")
	flags.Var((*repeated)(&f.DebugDirs), "debug-dir", "look for debug files in `DIR` too; repeatable")
	flags.StringVar(&f.Sysroot, "sysroot", "", "take the target's files from under `DIR`")
	flags.StringVar(&f.Exe, "exe", "", "take `FILE` for the target's executable")
}

func (f *symbolFlags) options() (symbols.Options, error) {
	for i, path := range append([]string{f.Exe, f.Sysroot}, f.DebugDirs...) {
		if path == "" {
			continue
		}
		switch info, err := os.Stat(path); {
		case err != nil:
			return f.Options, fmt.Errorf("cannot use %s: %w", path, errors.Unwrap(err))
		case i > 0 && !info.IsDir():
			return f.Options, fmt.Errorf("cannot use %s: --sysroot and --debug-dir take a directory", path)
		}
	}
	f.Debuginfod, f.Progress = strings.Fields(os.Getenv("DEBUGINFOD_URLS")), say
	return f.Options, nil
}

// stackFlags say how stacks are read, in every command that reads them.
type stackFlags struct {
	target.Options
	symbols      symbolFlags
	stop, method choice
	thread       pattern
}

func (f *stackFlags) register(flags *pflag.FlagSet) {
	flags.BoolVarP(&f.Follow, "follow", "f", false, "take a PID's descendants too")
	f.thread.registerThread(flags)
	f.method.register(flags, "unwind", "force call frame information or frame pointers", "auto", "cfi", "fp")
	flags.BoolVar(&f.Unwind.Guess, "guess", false, "where a stack ends short, scan for more frames, marked as guesses")
	flags.BoolVar(&f.Internals, "internals", false, "show a language runtime's own frames and goroutines")
	f.symbols.register(flags)
}

// registerStop is for the commands that can read a thread without stopping it.
func (f *stackFlags) registerStop(flags *pflag.FlagSet) {
	f.stop.register(flags, "stop", "when a thread may be stopped: auto leaves blocked ones alone", "auto", "never", "always")
}

// registerValues is for the commands that can print a dump.
func (f *stackFlags) registerValues(flags *pflag.FlagSet) {
	flags.BoolVar(&f.Args, "args", false, "in a dump, show each frame's arguments")
	flags.BoolVar(&f.Locals, "locals", false, "in a dump, show each frame's local variables")
	flags.BoolVar(&f.Regs, "regs", false, "in a dump, show each thread's registers")
	flags.BoolVar(&f.ScanHeap, "async", false, "in a dump, search Node.js's heap for suspended async functions")
	flags.BoolVar(&f.ScanHeap, "locks", false, "in a dump, search a Java heap of any size for the locks that threads hold")
}

func (f *stackFlags) options() (_ target.Options, err error) {
	f.Stop = [...]target.StopPolicy{target.StopAuto, target.StopNever, target.StopAlways}[f.stop.index]
	f.Unwind.Method = [...]unwind.Method{unwind.Auto, unwind.CFIOnly, unwind.FramePointerOnly}[f.method.index]
	f.Thread = f.thread.Regexp
	if f.symbols.NoLines && (f.Args || f.Locals) {
		return f.Options, usagef("--args and --locals need the DWARF that --no-lines leaves out")
	}
	f.Symbols, err = f.symbols.options()
	return f.Options, err
}
