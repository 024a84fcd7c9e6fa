package main

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"
)

// A choice is a flag that takes one of a few words; the first is the default.
type choice struct {
	words []string
	index int
}

func (c *choice) register(flags *pflag.FlagSet, name, usage string, words ...string) {
	c.words = words
	flags.Var(c, name, usage)
	offer(flags, name, words)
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

// repeated is a flag that can be given many times. pflag's own sets up a CSV writer for each, at every start.
type repeated []string

func (r *repeated) String() string { return strings.Join(*r, " ") }
func (r *repeated) Type() string   { return "string" }

func (r *repeated) Set(word string) error {
	*r = append(*r, word)
	return nil
}

// A duration is a flag such as 10s or 2m; a bare number is seconds.
type duration time.Duration

func (d *duration) register(flags *pflag.FlagSet) {
	flags.VarP(d, "duration", "d", "stop after this long, such as 10s or 2m")
}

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
	days, inDays := strings.CutSuffix(text, "d")
	value, err := time.ParseDuration(text)
	if inDays {
		value, err = time.ParseDuration(days + "h")
		value = 24 * min(value, math.MaxInt64/24)
	}
	if err != nil || value <= 0 {
		return errors.New("use a time such as 500ms, 10s or 2m")
	}
	*d = duration(value)
	return nil
}

// A pattern is a flag that takes a regular expression; it is nil until given one.
type pattern struct{ *regexp.Regexp }

func (p *pattern) registerThread(flags *pflag.FlagSet) {
	flags.Var(p, "thread", "only the threads whose name or ID matches REGEX")
}

func (p *pattern) Type() string { return "REGEX" }

func (p *pattern) String() string {
	if p.Regexp == nil {
		return ""
	}
	return p.Regexp.String()
}

func (p *pattern) Set(text string) (err error) {
	p.Regexp, err = regexp.Compile(text)
	return err
}
