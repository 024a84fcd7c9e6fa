package main

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/fpstack/fpstack/internal/launch"
	"github.com/fpstack/fpstack/internal/session"
	"github.com/fpstack/fpstack/symbols"
	"github.com/fpstack/fpstack/unwind"
)

// A choice is a flag that takes one of a few words; the first is the default.
type choice struct {
	words []string
	index int
}

func (c *choice) register(flags *pflag.FlagSet, name, usage string, words ...string) {
	c.words = words
	flags.Var(c, name, usage)
}

func (c *choice) String() string { return c.words[c.index] }
func (c *choice) Type() string   { return strings.Join(c.words, "|") }

func (c *choice) Set(word string) error {
	if !slices.Contains(c.words, word) {
		return fmt.Errorf("use %s", strings.Join(c.words, ", "))
	}
	c.index = slices.Index(c.words, word)
	return nil
}

// A duration is a flag such as 10s or 2m; a bare number is seconds.
type duration time.Duration

func (d *duration) Type() string { return "TIME" }

func (d *duration) String() string {
	if *d == 0 {
		return ""
	}
	return time.Duration(*d).String()
}

func (d *duration) Set(text string) error {
	if strings.Trim(text, "0123456789.") == "" {
		text += "s"
	}
	value, err := time.ParseDuration(text)
	if err != nil || value <= 0 {
		return errors.New("use a time such as 500ms, 10s or 2m")
	}
	*d = duration(value)
	return nil
}

// targetFlags name the processes to look at, or the command to launch.
type targetFlags struct {
	pids, morePIDs []string
	command        string
}

func (f *targetFlags) registerPIDs(flags *pflag.FlagSet) {
	flags.StringSliceVarP(&f.pids, "pid", "p", nil, "a running process's `PID`; repeatable; -x is the same")
	flags.StringSliceVarP(&f.morePIDs, "process", "x", nil, "")
	_ = flags.MarkHidden("process")
}

func (f *targetFlags) register(flags *pflag.FlagSet) {
	f.registerPIDs(flags)
	flags.StringVarP(&f.command, "command", "c", "", "launch `'CMD ARGS'`, split into words as a shell would; no shell is run")
}

// target returns what the flags and the arguments after "--" name, and the arguments before it.
func (f *targetFlags) target(cmd *cobra.Command, args []string) (t session.Target, rest []string, err error) {
	rest = args
	if dash := cmd.ArgsLenAtDash(); dash >= 0 {
		rest, t.Command = args[:dash], args[dash:]
	}
	if cmd.Flags().Changed("command") {
		if len(t.Command) > 0 {
			return t, nil, usagef("give the command either with -c or after --, not both")
		}
		if t.Command, err = launch.Split(f.command); err != nil {
			return t, nil, &exit{misuse, err}
		}
	}
	t.PIDs, err = parsePIDs(slices.Concat(f.pids, f.morePIDs))
	return t, rest, err
}

// onlyTarget is target for a command whose other arguments can only be PIDs.
func (f *targetFlags) onlyTarget(cmd *cobra.Command, args []string) (session.Target, error) {
	t, rest, err := f.target(cmd, args)
	if err != nil {
		return t, err
	}
	if len(rest) > 0 && cmd.Flags().Changed("command") {
		return t, usagef("%q is outside the command; quote all of it: -c '%s %s'", rest[0], f.command, strings.Join(rest, " "))
	}
	more, err := parsePIDs(rest)
	if err != nil {
		return t, usagef("%w; to launch a command, write: %s -- %s", err, cmd.CommandPath(), strings.Join(rest, " "))
	}
	t.PIDs = append(t.PIDs, more...)
	return t, checkTarget(t)
}

// checkTarget insists on one kind of target.
func checkTarget(t session.Target) error {
	switch {
	case len(t.PIDs) > 0 && len(t.Command) > 0:
		return usagef("give either PIDs or a command, not both")
	case len(t.PIDs) == 0 && len(t.Command) == 0:
		return usagef("no target: give -p PID, -c 'CMD ARGS' or -- CMD ARGS")
	}
	return nil
}

func parsePIDs(words []string) (pids []int, err error) {
	for _, word := range words {
		// One word may hold several, as "$(pidof nginx)" does.
		fields := strings.Fields(word)
		if len(fields) == 0 {
			return nil, usagef("a PID is empty")
		}
		for _, field := range fields {
			pid, err := strconv.ParseInt(field, 10, 32)
			if err != nil || pid <= 0 {
				return nil, usagef("%q is not a PID", field)
			}
			if !slices.Contains(pids, int(pid)) {
				pids = append(pids, int(pid))
			}
		}
	}
	return pids, nil
}

// symbolFlags say where names come from.
type symbolFlags struct{ symbols.Options }

func (f *symbolFlags) register(flags *pflag.FlagSet) {
	flags.BoolVar(&f.NoLines, "no-lines", false, "name from symbol tables only, with no DWARF; the fastest")
	flags.StringArrayVar(&f.DebugDirs, "debug-dir", nil, "look for debug files in `DIR` too; repeatable")
	flags.StringVar(&f.Sysroot, "sysroot", "", "take the target's files from under `DIR`")
	flags.StringVar(&f.Exe, "exe", "", "take `FILE` for the target's executable")
}

func (f *symbolFlags) options() (symbols.Options, error) {
	for _, path := range append([]string{f.Sysroot, f.Exe}, f.DebugDirs...) {
		if path == "" {
			continue
		}
		if _, err := os.Stat(path); err != nil {
			return f.Options, fmt.Errorf("cannot use %s: %w", path, errors.Unwrap(err))
		}
	}
	f.Debuginfod, f.Progress = strings.Fields(os.Getenv("DEBUGINFOD_URLS")), say
	return f.Options, nil
}

// stackFlags say how stacks are read, in every command that reads them.
type stackFlags struct {
	session.Options
	symbols      symbolFlags
	stop, method choice
	thread       string
}

func (f *stackFlags) register(flags *pflag.FlagSet) {
	flags.BoolVarP(&f.Follow, "follow", "f", false, "take a PID's descendants too")
	flags.StringVar(&f.thread, "thread", "", "only the threads whose name or ID matches `REGEX`")
	f.stop.register(flags, "stop", "when a thread may be stopped: auto leaves blocked ones alone", "auto", "never", "always")
	f.method.register(flags, "unwind", "force call frame information or frame pointers", "auto", "cfi", "fp")
	flags.BoolVar(&f.Unwind.Guess, "guess", false, "where a stack ends short, scan for more frames, marked as guesses")
	flags.BoolVar(&f.Internals, "internals", false, "show a language runtime's own frames and goroutines")
	f.symbols.register(flags)
}

// registerValues adds the flags of the commands that can print a dump.
func (f *stackFlags) registerValues(flags *pflag.FlagSet) {
	flags.BoolVar(&f.Args, "args", false, "show each frame's arguments")
	flags.BoolVar(&f.Locals, "locals", false, "show each frame's local variables")
	flags.BoolVar(&f.Regs, "regs", false, "show each thread's registers")
}

func (f *stackFlags) options() (_ session.Options, err error) {
	f.Stop = [...]session.StopPolicy{session.StopAuto, session.StopNever, session.StopAlways}[f.stop.index]
	f.Unwind.Method = [...]unwind.Method{unwind.Auto, unwind.CFIOnly, unwind.FramePointerOnly}[f.method.index]
	if f.thread != "" {
		if f.Thread, err = regexp.Compile(f.thread); err != nil {
			return f.Options, usagef("--thread: %w", err)
		}
	}
	if f.symbols.NoLines && (f.Args || f.Locals) {
		return f.Options, usagef("--args and --locals need the DWARF that --no-lines leaves out")
	}
	f.Symbols, err = f.symbols.options()
	return f.Options, err
}
