package folded

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode/utf16"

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

// fractionScale keeps three decimals of counts that are not whole.
const fractionScale = 1000

type parser struct {
	samples   []stack.Sample
	fractions map[int]int64              // thousandths, by sample
	locations map[string]*stack.Location // with no frames until all lines are read
	twoCounts int                        // lines that end in two numbers
}

// Parse reads folded stacks. It takes any line ending, a byte-order mark, UTF-16,
// blank lines, comments that start with "#" and spaces in names.
func Parse(data []byte) (*stack.Profile, error) {
	p := parser{locations: map[string]*stack.Location{}, fractions: map[int]int64{}}
	text, number := decode(data), 0
	// Counting comes first, so that a refusal takes no more memory than the text.
	if lines := strings.Count(text, "\n"); lines > maxLines || lines+strings.Count(text, ";") > maxFrames {
		return nil, fmt.Errorf("it has more than %d lines or %d frames, the limit for a profile", maxLines, maxFrames)
	}
	for line := range strings.Lines(text) {
		number++
		// Files that were joined have a mark at the start of each.
		line = strings.TrimSpace(strings.TrimPrefix(line, "\ufeff"))
		if line == "" || line == "#" || strings.HasPrefix(line, "# ") {
			continue
		}
		if err := p.line(line); err != nil {
			return nil, fmt.Errorf("line %d: %w", number, err)
		}
	}
	if len(p.samples) == 0 {
		return nil, errors.New("it is empty")
	}
	for name, l := range p.locations {
		l.Frames = []stack.Frame{{Function: name}}
	}
	metric := stack.Metric{Name: "samples", Unit: "count"}
	if len(p.fractions) > 0 {
		metric.Name = "thousandths"
		for i, s := range p.samples {
			if s.Values[0] > math.MaxInt64/fractionScale-1 {
				return nil, fmt.Errorf("the count %d is too large to go with counts that have decimals", s.Values[0])
			}
			s.Values[0] = s.Values[0]*fractionScale + p.fractions[i]
		}
	}
	out := &stack.Profile{Metrics: []stack.Metric{metric}, Samples: p.samples}
	if p.twoCounts > 0 && p.twoCounts == len(p.samples) {
		out.Notes = []string{"warning: every line ends in two numbers, as in a difference; the first was read as part of a name"}
	}
	return out, nil
}

// decode returns data as UTF-8 with plain newlines.
func decode(data []byte) string {
	text := string(data)
	for _, order := range []binary.ByteOrder{binary.LittleEndian, binary.BigEndian} {
		if len(data) >= 2 && order.Uint16(data) == 0xfeff {
			units := make([]uint16, len(data)/2)
			for i := range units {
				units[i] = order.Uint16(data[2*i:])
			}
			text = string(utf16.Decode(units))
		}
	}
	if strings.Contains(text, "\r") {
		text = strings.NewReplacer("\r\r\n", "\n", "\r\n", "\n", "\r", "\n").Replace(text)
	}
	return strings.TrimSuffix(text, "\x1a") // the end-of-file mark of DOS
}

func (p *parser) line(line string) error {
	cut := strings.LastIndexAny(line, " \t")
	whole, thousandths, err := parseCount(line[cut+1:])
	if cut < 0 || errors.Is(err, strconv.ErrSyntax) {
		if line[0] == '#' { // a comment; with a count, it starts with a private method of JavaScript
			return nil
		}
		return fmt.Errorf(`want "root;caller;leaf COUNT", found %q`, excerpt(line))
	} else if err != nil {
		return fmt.Errorf("the count %s is too large", excerpt(line[cut+1:]))
	}
	depth := strings.Count(line, ";") + 1
	if depth > maxDepth {
		return fmt.Errorf("a stack of more than %d frames", maxDepth)
	}
	if rest := strings.TrimRight(line[:cut], "0123456789"); len(rest) < cut && strings.HasSuffix(rest, " ") {
		p.twoCounts++
	}
	sample := stack.Sample{Values: []int64{whole}, Stack: make([]*stack.Location, 0, depth)}
	for name := range strings.SplitSeq(line[:cut], ";") {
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
				return fmt.Errorf("more than %d different names", maxNames)
			}
			p.locations[name] = new(stack.Location)
		}
		sample.Stack = append(sample.Stack, p.locations[name])
	}
	slices.Reverse(sample.Stack)
	if thousandths != 0 {
		p.fractions[len(p.samples)] = thousandths
	}
	p.samples = append(p.samples, sample)
	return nil
}

func parseCount(text string) (whole, thousandths int64, err error) {
	digits, decimals, _ := strings.Cut(text, ".")
	if strings.Trim(decimals, "0123456789") != "" {
		return 0, 0, strconv.ErrSyntax
	}
	count, err := strconv.ParseUint(digits, 10, 63)
	thousandths, _ = strconv.ParseInt((decimals + "000")[:3], 10, 64)
	return int64(count), thousandths, err
}

// excerpt keeps the end of a long line, where the count belongs.
func excerpt(line string) string {
	const longest = 60
	if len(line) > longest {
		return "…" + strings.ToValidUTF8(line[len(line)-longest:], "")
	}
	return line
}
