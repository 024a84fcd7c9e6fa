package main

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/spf13/cobra"

	"github.com/fpstack/fpstack/internal/archive"
	"github.com/fpstack/fpstack/internal/fleet"
	"github.com/fpstack/fpstack/internal/watch"
)

type watchFlags struct {
	watch.Options
	target            targetFlags
	stacks            stackFlags
	keep              keep
	push, credentials string
	labels            repeated
}

func newWatch() *cobra.Command {
	f := watchFlags{Options: watch.Options{Every: time.Minute, Stall: time.Second, Say: say}, keep: keep{Age: 7 * day, Size: 1e9}}
	cmd := &cobra.Command{
		Use:   "watch [flags] -o DIR (PID... | --name REGEX | -c 'CMD ARGS' | -- CMD ARGS)",
		Short: "Record unattended, and keep a dump of each stall, deadlock or crash",
		Long: `Record unattended at a low rate, with one profile for each period, and keep a dump of each stall,
deadlock or crash. With --name it waits for the target, and follows restarts. SIGUSR1 writes the period and a dump now.`,
		Example: `  fpstack watch --name '^redis-server' -o evidence    # leave it on
  fpstack report evidence --since 03:00 --until 03:20  # in the morning
  fpstack watch 4242 -o evidence --listen 6060         # for go tool pprof, Parca or Alloy
  fpstack watch 4242 -o evidence --push http://pyroscope:4040 --label env=prod`,
		RunE: f.run,
	}
	flags := cmd.Flags()
	f.target.register(flags)
	flags.StringVarP(&f.Dir, "output", "o", "", "keep the files in `DIR`")
	flags.Var((*duration)(&f.Every), "every", "write a profile this often")
	flags.Var((*duration)(&f.Stall), "stall", "a thread that is held up for this long is an incident")
	flags.Var(&f.keep, "keep", "delete our oldest files beyond an age, a size or both")
	flags.IntVarP(&f.Record.Sampling.Frequency, "frequency", "F", 5, "sample `HZ` times a second")
	(*duration)(&f.Record.Duration).register(flags)
	flags.StringVar(&f.push, "push", "", "send each period to the Pyroscope server at `URL`")
	flags.Var(&f.labels, "label", "with --push: add the label `KEY=VALUE`; repeatable")
	flags.StringVar(&f.credentials, "push-credentials", "", "with --push: take USER:PASSWORD or a token from `FILE`")
	flags.StringVar(&f.Listen, "listen", "", "serve /debug/pprof/profile at `ADDR`; a bare port is on loopback")
	f.stacks.registerStop(flags)
	f.stacks.register(flags)
	return cmd
}

func (f *watchFlags) run(cmd *cobra.Command, args []string) error {
	f.target.waits = true
	spec, err := f.target.onlyTarget(cmd, args)
	switch {
	case err != nil:
		return err
	case f.Dir == "":
		return usagef("give a directory for the files: -o DIR")
	case f.Stall < 10*time.Millisecond:
		return usagef("--stall takes 10ms or more")
	case f.push == "" && (len(f.labels) > 0 || f.credentials != ""):
		return usagef("--label and --push-credentials go with --push")
	}
	if err := checkFrequency(f.Record.Sampling.Frequency); err != nil {
		return err
	}
	f.Name, f.Keep = f.target.name.Regexp, archive.Keep(f.keep)
	return runOn(spec, func(*os.File) (err error) {
		if f.Record.Target, err = f.stacks.options(); err != nil {
			return err
		}
		if f.Pusher, err = f.pusher(); err != nil {
			return err
		}
		return awaitCommand(watch.Run(cmd.Context(), spec, f.Options))
	})
}

func (f *watchFlags) pusher() (p *fleet.Pusher, err error) {
	if f.push == "" {
		return nil, nil
	}
	p = &fleet.Pusher{Labels: map[string]string{}, Credentials: f.credentials, Dir: f.Dir, Say: say}
	if p.URL, err = fleet.ParseURL(f.push); err != nil {
		return nil, &exit{misuse, err}
	}
	for _, label := range f.labels {
		key, value, err := fleet.ParseLabel(label)
		if err != nil {
			return nil, &exit{misuse, err}
		}
		p.Labels[key] = value
	}
	return p, p.Authorize(http.Header{})
}

const day = 24 * time.Hour

// keep is a flag such as 7d, 500MB or 12h,2GB.
type keep archive.Keep

func (k *keep) Type() string   { return "AGE,SIZE" }
func (k *keep) String() string { return fmt.Sprintf("%dd,%dGB", k.Age/day, k.Size/1e9) }

func (k *keep) Set(text string) error {
	units := map[string]float64{"B": 1, "KB": 1e3, "MB": 1e6, "GB": 1e9, "TB": 1e12, "KIB": 1 << 10, "MIB": 1 << 20, "GIB": 1 << 30, "TIB": 1 << 40}
	for part := range strings.SplitSeq(text, ",") {
		digits := strings.TrimRightFunc(part, unicode.IsLetter)
		number, err := strconv.ParseFloat(digits, 64)
		if unit := units[strings.ToUpper(part[len(digits):])]; unit != 0 && err == nil && number > 0 {
			k.Size = int64(min(number*unit, 1<<62))
		} else if digits == part || (*duration)(&k.Age).Set(part) != nil {
			return errors.New("use an age such as 12h or 7d, a size such as 500MB, or both with a comma")
		}
	}
	return nil
}
