package main

import (
	"github.com/spf13/pflag"

	"github.com/fpstack/fpstack/internal/report"
)

// viewFlags shape the report of a profile.
type viewFlags struct {
	set        *pflag.FlagSet
	by         []string
	full       bool
	minPercent float64
}

func (v *viewFlags) register(set *pflag.FlagSet) {
	v.set = set
	set.StringSliceVar(&v.by, "by", nil, "split the report by a `LIST` of line, thread, process and state; callee turns it over")
	offer(set, "by", []string{"line", "thread", "process", "state", "callee"})
	set.Float64Var(&v.minPercent, "min-percent", 0, "hide text rows under `N` percent; 0 shows all (default: what fits a screen)")
	set.BoolVar(&v.full, "full", false, "leave nothing out: whole names, and every row")
}

// options leaves the format, the colour and the width to the output.
func (v *viewFlags) options() (report.Options, error) {
	o := report.Options{FullNames: v.full}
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
