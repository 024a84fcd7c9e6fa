package main

import (
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/fpstack/fpstack/internal/launch"
	"github.com/fpstack/fpstack/internal/target"
)

// targetFlags name the processes to look at, or the command to launch.
type targetFlags struct {
	pids    []string
	name    pattern
	command string

	// These say what a command does with --name.
	waits             bool // it looks for the processes by itself, and for as long as it runs
	oneFamily, single bool // it takes no more than that
}

func (f *targetFlags) registerPIDs(flags *pflag.FlagSet) {
	flags.VarP((*repeated)(&f.pids), "pid", "p", "a running process's `PID`; repeatable; -x or a bare PID is the same")
	// Every flag needs a long name, and this one cannot be typed.
	flags.VarPF(flags.Lookup("pid").Value, "=pid", "x", "").Hidden = true
	flags.Var(&f.name, "name", "the running processes whose command name or line matches REGEX")
}

func (f *targetFlags) register(flags *pflag.FlagSet) {
	f.registerPIDs(flags)
	flags.StringVarP(&f.command, "command", "c", "", "launch `'CMD ARGS'`, split into words as a shell would; no shell is run")
}

// target returns what the flags and the arguments name, and the other arguments before "--".
func (f *targetFlags) target(cmd *cobra.Command, args []string) (t target.Spec, others []string, err error) {
	if dash := cmd.ArgsLenAtDash(); dash >= 0 {
		args, t.Command = args[:dash], args[dash:]
	}
	if cmd.Flags().Changed("command") {
		if len(t.Command) > 0 {
			return t, nil, usagef("give the command either with -c or after --, not both")
		}
		if t.Command, err = launch.Split(f.command); err != nil {
			return t, nil, &exit{misuse, err}
		}
	}
	pidWords, others := splitPIDs(args)
	if f.name.Regexp != nil && len(t.Command) > 0 {
		return t, nil, usagef("give either --name or a command, not both")
	}
	t.PIDs, err = f.withNamed(cmd, pidWords)
	return t, others, err
}

// onlyTarget is target for a command whose arguments can only be PIDs.
func (f *targetFlags) onlyTarget(cmd *cobra.Command, args []string) (target.Spec, error) {
	t, others, err := f.target(cmd, args)
	switch {
	case err != nil:
		return t, err
	case len(args) > 0 && cmd.Flags().Changed("command"):
		return t, usagef("%q is outside the command; quote all of it: -c '%s %s'", args[0], f.command, strings.Join(args, " "))
	case len(others) > 0:
		return t, withHint(notAPID(cmd, others[0]), launchHint(cmd, args))
	case f.waits && f.name.Regexp != nil:
		return t, nil
	}
	return t, checkTarget(t)
}

// checkTarget insists on one kind of target.
func checkTarget(t target.Spec) error {
	switch {
	case len(t.PIDs) > 0 && len(t.Command) > 0:
		return usagef("give either PIDs or a command, not both")
	case len(t.PIDs) == 0 && len(t.Command) == 0:
		return usagef("no target: give a PID, --name REGEX, -c 'CMD ARGS' or -- CMD ARGS")
	}
	return nil
}

// betweenPIDs parts the PIDs in one word, as "$(pidof nginx)" and pgrep -d, give them.
const betweenPIDs = " \t\n,"

// splitPIDs sorts arguments into PIDs and the others. A number is always a PID.
func splitPIDs(args []string) (pidWords, others []string) {
	for _, arg := range args {
		if strings.Trim(arg, "0123456789"+betweenPIDs) == "" {
			pidWords = append(pidWords, arg)
		} else {
			others = append(others, arg)
		}
	}
	return pidWords, others
}

func parsePIDs(cmd *cobra.Command, words []string) (pids []int, err error) {
	for _, word := range words {
		fields := strings.FieldsFunc(word, func(r rune) bool { return strings.ContainsRune(betweenPIDs, r) })
		if len(fields) == 0 {
			return nil, usagef("a PID is empty")
		}
		for _, field := range fields {
			pid, err := strconv.ParseInt(field, 10, 32)
			if err != nil || pid <= 0 {
				return nil, notAPID(cmd, field)
			}
			if !slices.Contains(pids, int(pid)) {
				pids = append(pids, int(pid))
			}
		}
	}
	return pids, nil
}

// runOn runs work with the stream that its report goes to. A launched command owns stdout and the usual exit statuses.
func runOn(t target.Spec, work func(stream *os.File) error) error {
	if len(t.Command) > 0 {
		return asLauncher(work(os.Stderr))
	}
	return work(os.Stdout)
}

// awaitCommand waits for the launched command, if there is one, and makes its status ours unless we have failed.
func awaitCommand(wait func() int, err error) error {
	if wait != nil {
		if status := wait(); err == nil && status != 0 {
			return &exit{status: status}
		}
	}
	return err
}
