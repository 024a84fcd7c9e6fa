// Package probe reads the language of "fpstack trace", and finds the points in
// an ELF module that a probe means. It changes nothing: package engine does.
package probe

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// longestSpec bounds the text of one probe or filter.
const longestSpec = 4096

// A Kind is a kind of point.
type Kind int

// The kinds of point.
const (
	Function Kind = iota
	Address
	Static // a marker of .note.stapsdt
	Marker // a function pointer called __mark_NAME_
	Syscall
)

// A Probe is one "PLACE [NAME=VALUE[:TYPE]...] [if FILTER]".
type Probe struct {
	Where string // the point, as it was written
	Kind  Kind

	module   string // empty for any
	provider string
	name     string // a pattern
	offset   uint64 // from the function's start, or the Address
	args     []arg
	unnamed  bool // args starts with all six of a system call's, of which each call has its own number
	filters  []*Filter

	filtersReturns bool
	allocations    bool // it is that of [Allocations]
}

// Parse reads a probe.
func Parse(text string) (*Probe, error) {
	if len(text) > longestSpec {
		return nil, fmt.Errorf("a probe is longer than %d bytes", longestSpec)
	}
	p, err := parse(text)
	if err != nil {
		return nil, fmt.Errorf("probe %q: %w", text, err)
	}
	return p, nil
}

func parse(text string) (*Probe, error) {
	text, condition, filtered := strings.Cut(text+" ", " if ")
	words := splitOutside(text, '(', ')')
	if len(words) == 0 {
		return nil, errors.New("it names no place")
	}
	// The point of a C++ function can have spaces: "operator new", "f(int) const".
	end := 1
	for end < len(words) && (words[end] == "const" || strings.HasSuffix(words[end-1], "operator")) {
		end++
	}
	p := &Probe{Where: strings.Join(words[:end], " ")}
	if err := p.parsePoint(); err != nil {
		return nil, err
	}
	for _, word := range words[end:] {
		a, err := parseArg(word, p.entryKind())
		if err != nil {
			return nil, err
		}
		if slices.ContainsFunc(p.args, func(other arg) bool { return other.name == a.name }) {
			return nil, fmt.Errorf("two arguments are called %s", a.name)
		}
		p.args = append(p.args, a)
	}
	if p.Kind == Syscall {
		p.addSyscallDefaults()
	}
	if !filtered {
		return p, nil
	}
	filter, err := parseFilter(condition)
	if err != nil {
		return nil, err
	}
	return p, p.restrict(filter)
}

func (p *Probe) parsePoint() error {
	prefix, rest := cutPrefix(p.Where)
	p.name = rest
	switch prefix {
	case "usdt":
		var ok bool
		p.provider, p.name, ok = strings.Cut(rest, ":")
		if !ok {
			p.provider, p.name = "*", rest
		}
		p.Kind = Static
	case "mark":
		p.Kind = Marker
	case "syscall":
		p.Kind = Syscall
	default:
		p.module = prefix
		if strings.HasPrefix(rest, "0x") {
			var err error
			p.offset, err = strconv.ParseUint(rest, 0, 64)
			if err != nil {
				return fmt.Errorf("%s is not an address", rest)
			}
			p.Kind = Address
		} else if plus := strings.LastIndexByte(rest, '+'); plus > 0 {
			if offset, err := strconv.ParseUint(rest[plus+1:], 0, 32); err == nil {
				p.name, p.offset = rest[:plus], offset
			}
		}
	}
	if p.name == "" {
		return errors.New("a name must follow the colon")
	}
	return nil
}

// cutPrefix splits at the first colon, unless that belongs to a C++ name.
func cutPrefix(where string) (prefix, rest string) {
	prefix, rest, ok := strings.Cut(where, ":")
	if !ok || strings.HasPrefix(rest, ":") || strings.ContainsAny(prefix, "[(<") {
		return "", where
	}
	return prefix, rest
}

// splitOutside splits at spaces that are not between brackets.
func splitOutside(text string, opening, closing rune) []string {
	var words []string
	depth, start := 0, 0
	for i, c := range text + " " {
		switch {
		case c == opening:
			depth++
		case c == closing:
			depth--
		case (c == ' ' || c == '\t') && (depth <= 0 || i == len(text)):
			if word := strings.TrimSpace(text[start:i]); word != "" {
				words = append(words, word)
			}
			start = i
		}
	}
	return words
}

// addSyscallDefaults gives a system call its result, and its arguments if none is named.
func (p *Probe) addSyscallDefaults() {
	p.unnamed = len(p.args) == 0
	if p.unnamed {
		for n := 1; n <= 6; n++ {
			p.args = append(p.args, positional(n))
		}
	}
	if !slices.ContainsFunc(p.args, func(a arg) bool { return a.from == fromResult || a.name == "ret" }) {
		p.args = append(p.args, arg{name: "ret", from: fromResult})
	}
}

// entryKind is the probe's kind, except that an instruction within a function counts as an address.
func (p *Probe) entryKind() Kind {
	if p.Kind == Function && p.offset != 0 {
		return Address
	}
	return p.Kind
}

// Want gives the probe ret or duration under that name, if that is the name and the probe can have it.
func (p *Probe) Want(name string) {
	if has, _ := p.Has(name); has || name != "ret" && name != "duration" {
		return
	}
	if a, err := parseArg(name, p.entryKind()); err == nil {
		p.args = append(p.args, a)
	}
}

// Timed reports whether the probe uses duration.
func (p *Probe) Timed() bool {
	return slices.ContainsFunc(p.args, func(a arg) bool { return a.from == fromDuration })
}

// IsDuration reports whether that is what the argument with this name is.
func (p *Probe) IsDuration(name string) bool {
	return slices.ContainsFunc(p.args, func(a arg) bool { return a.name == name && a.from == fromDuration })
}

// FiltersReturns reports whether a filter asks what only the return can tell.
func (p *Probe) FiltersReturns() bool { return p.filtersReturns }

// Module returns the pattern for the module that the probe is confined to, or "".
func (p *Probe) Module() string { return p.module }

// Has reports whether hits have an argument of this name, and whether it is text.
func (p *Probe) Has(name string) (has, text bool) {
	if i := slices.IndexFunc(p.args, func(a arg) bool { return a.name == name }); i >= 0 {
		return true, p.args[i].format == Text
	}
	// A static marker has its own arguments, until some are named.
	_, isPosition := position(name)
	return isPosition && p.Kind == Static && len(p.args) == 0, false
}

// ParseAll reads probes, and gives each filter to those that have what it asks about.
func ParseAll(specs, filters []string) (probes []*Probe, err error) {
	for _, spec := range specs {
		p, err := Parse(spec)
		if err != nil {
			return nil, err
		}
		probes = append(probes, p)
	}
	for _, text := range filters {
		filter, err := parseFilter(text)
		if err != nil {
			return nil, err
		}
		var refusals []error
		for _, p := range probes {
			if err := p.restrict(filter); err != nil {
				refusals = append(refusals, err)
			}
		}
		if len(refusals) > 0 && len(refusals) == len(probes) {
			return nil, refusals[0]
		}
	}
	return probes, nil
}
