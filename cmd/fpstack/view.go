package main

import (
	"errors"
	"fmt"

	"github.com/spf13/pflag"

	"github.com/fpstack/fpstack/internal/report"
)

// viewFlags shape the report of a profile.
type viewFlags struct {
	set        *pflag.FlagSet
	by         []string
	fullNames  bool
	minPercent float64
}

func (v *viewFlags) register(set *pflag.FlagSet) {
	v.set = set
	set.StringSliceVar(&v.by, "by", nil, "a `LIST` of line, thread, process or state to split the report by, and callee to turn it over")
	set.Float64Var(&v.minPercent, "min-percent", 0, "hide text rows under this `percent`; 0 shows all (default: what fits a screen)")
	set.BoolVar(&v.fullNames, "full-names", false, "keep parameters and template arguments in names")
}

// options leaves the format, the colour and the width to the output.
func (v *viewFlags) options() (report.Options, error) {
	o := report.Options{FullNames: v.fullNames}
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
		case "caller", "function":
		default:
			return o, fmt.Errorf("--by %q: use line, thread, process, state, caller or callee", word)
		}
	}
	if v.set.Changed("min-percent") {
		if !(v.minPercent >= 0 && v.minPercent <= 100) {
			return o, errors.New("--min-percent must be from 0 to 100")
		}
		o.MinPercent = &v.minPercent
	}
	return o, nil
}
