package main

import (
	"os"

	"github.com/spf13/pflag"

	"github.com/fpstack/fpstack/internal/procfs"
	"github.com/fpstack/fpstack/internal/report"
)

// viewFlags shape the report of a profile.
type viewFlags struct {
	set           *pflag.FlagSet
	by            []string
	full          bool
	minPercent    float64
	focus, ignore pattern
	list          string
}

func (v *viewFlags) register(set *pflag.FlagSet) {
	v.set = set
	set.StringSliceVar(&v.by, "by", nil, "split the report by a `LIST` of line, thread, process and state; callee turns it over")
	offer(set, "by", []string{"line", "thread", "process", "state", "callee"})
	set.Float64Var(&v.minPercent, "min-percent", 0, "hide text rows under `N` percent; 0 shows all (default: what fits a screen)")
	set.BoolVar(&v.full, "full", false, "leave nothing out: whole names, and every row")
	set.Var(&v.focus, "focus", "only the stacks with a function, file or module that matches REGEX")
	set.Var(&v.ignore, "ignore", "drop the stacks with a function, file or module that matches REGEX")
	if set.Lookup("list") != nil { // trace lists its probes with it
		return
	}
	set.StringVar(&v.list, "list", "", "show the source of `FUNCTION`, a name or a pattern, with each line's share")
}

// other returns the value of a flag that every command with these flags has too.
func (v *viewFlags) other(name string) string { return v.set.Lookup(name).Value.String() }

// options leaves the format, the colour and the width to the output.
func (v *viewFlags) options() (report.Options, error) {
	o := report.Options{FullNames: v.full, List: v.list, Filter: report.Filter{Focus: v.focus.Regexp, Ignore: v.ignore.Regexp}}
	format, _ := report.ChooseFormat(v.other("format"), v.other("output")) // the output reports what is wrong with these
	if v.list != "" && format != report.Text && format != "" {
		return o, usagef("--list is for the text report; to keep the profile too, save it and use fpstack report FILE --list")
	}
	o.Sysroot = v.other("sysroot")
	for _, word := range v.by {
		switch word {
		case "line":
			o.Lines = true
		case "thread":
			o.Threads = true
		case "process":
			o.Processes = true
		case "state":
			o.States = true
		case "callee":
			o.Invert = true
		default:
			return o, usagef("--by %q: use line, thread, process, state or callee", word)
		}
	}
	if v.full || v.set.Changed("min-percent") {
		if !(v.minPercent >= 0 && v.minPercent <= 100) {
			return o, usagef("--min-percent must be from 0 to 100")
		}
		o.MinPercent = &v.minPercent
	}
	return o, nil
}

// otherRoot returns where a process's files are if it is in a container, and else "".
func otherRoot(pid int) string {
	root := procfs.Path(pid) + "/root"
	theirs, err := os.Stat(root)
	if ours, _ := os.Stat("/"); err != nil || os.SameFile(theirs, ours) {
		return ""
	}
	return root
}
