package folded

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/fpstack/fpstack/internal/report/calls"
	"github.com/fpstack/fpstack/internal/stack"
)

// A few bytes of a file can stand for much memory, so their numbers are limited.
const (
	maxLines  = 1 << 22
	maxNames  = 1 << 20
	maxFrames = 1 << 25
	maxDepth  = 1 << 22 // frames of one stack
)

// decode returns data as UTF-8. Bytes that are no text stay, and reports show them as escapes.
func decode(data []byte) string {
	text, _, _ := transform.String(unicode.BOMOverride(transform.Nop), string(data)) // what it cannot decode becomes U+FFFD
	return text
}

// IsText reports whether the start of a file could be that of folded stacks.
func IsText(head []byte) bool {
	return !strings.ContainsFunc(decode(head), func(r rune) bool { return r < '\t' })
}

// Parse reads folded stacks. It takes any line ending, a byte-order mark, UTF-16, blank lines, comments that
// start with "#" and spaces in names. If every line has two counts, it is a difference, with the base's first.
func Parse(data []byte) (*stack.Profile, error) {
	// Counting comes first, so that a refusal takes no memory.
	lines := max(bytes.Count(data, []byte("\n")), bytes.Count(data, []byte("\r")))
	if lines > maxLines || lines+bytes.Count(data, []byte(";")) > maxFrames {
		return nil, fmt.Errorf("it has more than %d lines or %d frames, the limit for a profile", maxLines, maxFrames)
	}
	records, err := split(decode(data))
	if err != nil {
		return nil, err
	}
	p := parser{locations: map[string]*stack.Location{}}
	out := &stack.Profile{}
	difference := !slices.ContainsFunc(records, func(r record) bool {
		_, _, err := cutCount(r.names)
		return err != nil
	})
	if difference {
		out.Notes = []string{"every line ends in two numbers, so the file was read as a difference, with the base's count first"}
	}
	for _, r := range records {
		if err := p.add(r, difference); err != nil {
			return nil, fmt.Errorf("line %d: %w", r.line, err)
		}
	}
	for name, l := range p.locations {
		l.Frames = []stack.Frame{{Function: name}}
	}
	metric := finestNeeded(p.counts)
	for i, c := range p.counts {
		p.samples[i].Values[0] *= c.times(calls.Parts(metric))
	}
	out.Metrics, out.Samples = []stack.Metric{metric}, p.samples
	return out, nil
}

// A record is a line that has a count.
type record struct {
	line  int
	names string
	count count
}

func split(text string) (records []record, err error) {
	if strings.Contains(text, "\r") {
		text = strings.NewReplacer("\r\r\n", "\n", "\r\n", "\n", "\r", "\n").Replace(text)
	}
	number := 0
	for line := range strings.Lines(strings.TrimSuffix(text, "\x1a")) { // the end-of-file mark of DOS
		number++
		// Files that were joined have a mark at the start of each.
		line = strings.TrimSpace(strings.TrimPrefix(line, "\ufeff"))
		if line == "" || strings.HasPrefix(line, "# ") {
			continue
		}
		names, c, err := cutCount(line)
		switch {
		case err == nil:
			records = append(records, record{number, names, c})
		case !errors.Is(err, errNoCount):
			return nil, fmt.Errorf("line %d: %w", number, err)
		case line[0] != '#': // a comment; with a count, it starts with a private method of JavaScript
			return nil, fmt.Errorf(`line %d: want "root;caller;leaf COUNT", found %q`, number, excerpt(line))
		}
	}
	if len(records) == 0 {
		return nil, errors.New("it is empty")
	}
	return records, nil
}

type parser struct {
	samples   []stack.Sample // with only the signs of their values, until the unit is known
	counts    []count
	locations map[string]*stack.Location // with no frames until all lines are read
}

func (p *parser) add(r record, difference bool) error {
	var base count
	if difference {
		r.names, base, _ = cutCount(r.names)
	}
	sample, err := p.sample(r.names)
	sample.Values = []int64{1}
	p.samples, p.counts = append(p.samples, sample), append(p.counts, r.count)
	if difference {
		sample.Values = []int64{-1}
		p.samples, p.counts = append(p.samples, sample), append(p.counts, base)
	}
	return err
}

func (p *parser) sample(names string) (sample stack.Sample, err error) {
	depth := strings.Count(names, ";") + 1
	if depth > maxDepth {
		return sample, fmt.Errorf("a stack of more than %d frames", maxDepth)
	}
	sample.Stack = make([]*stack.Location, 0, depth)
	for name := range strings.SplitSeq(names, ";") {
		name = strings.TrimSpace(name)
		if name == "" {
			continue
		}
		if name == calls.Incomplete && len(sample.Stack) == 0 {
			sample.End = "reason not recorded"
			continue
		}
		if p.locations[name] == nil {
			if len(p.locations) == maxNames {
				return sample, fmt.Errorf("more than %d different names", maxNames)
			}
			p.locations[name] = new(stack.Location)
		}
		sample.Stack = append(sample.Stack, p.locations[name])
	}
	slices.Reverse(sample.Stack)
	return sample, nil
}

// excerpt keeps the end of a long line, where the count belongs.
func excerpt(line string) string {
	const longest = 60
	if len(line) > longest {
		return "…" + strings.ToValidUTF8(line[len(line)-longest:], "")
	}
	return line
}
