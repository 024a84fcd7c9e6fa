package report

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/fpstack/fpstack/internal/report/folded"
	"github.com/fpstack/fpstack/internal/report/pprof"
	"github.com/fpstack/fpstack/internal/stack"
)

// ReadFile is ReadProfile for a path, or "-" for standard input. Its errors leave the path to the caller.
func ReadFile(path string) (p *stack.Profile, err error) {
	file := os.Stdin
	if path != "-" {
		file, err = os.Open(path)
	}
	if err == nil {
		defer file.Close()
		p, err = ReadProfile(file)
	}
	if failure, ok := errors.AsType[*os.PathError](err); ok {
		return nil, failure.Err
	}
	if err == nil && p.Title == "" && path != "-" {
		p.Title = filepath.Base(path)
	}
	return p, err
}

// ReadProfile reads a pprof or folded file, with or without gzip. Its content tells which.
func ReadProfile(r io.Reader) (*stack.Profile, error) {
	data, err := readInflated(r)
	if err != nil {
		return nil, err
	}
	p, err := parse(data)
	if err != nil {
		return nil, err
	}
	return p, checkTotals(p)
}

func parse(data []byte) (*stack.Profile, error) {
	p, notPprof := pprof.Parse(data)
	if notPprof == nil {
		return p, nil
	}
	head := data[:min(len(data), 4096)]
	if isLegacyPprof(head) {
		return nil, errors.New(`it is in one of pprof's legacy formats, as gperftools and Go's ?debug=1 write; ` +
			`convert it with "go tool pprof -proto [PROGRAM] FILE > new.pb.gz"`)
	}
	binary := !folded.IsText(head)
	var notFolded error
	if !binary {
		p, notFolded = folded.Parse(data)
		if notFolded == nil {
			return p, nil
		}
	}
	_, tooLarge := errors.AsType[*pprof.TooLarge](notPprof)
	const wanted = "report reads pprof and folded files"
	head = bytes.TrimSpace(head)
	switch {
	case bytes.HasPrefix(head, []byte("\x7fELF")):
		return nil, errors.New("it is an ELF file, and " + wanted + `; for a core file, use "fpstack dump"`)
	case bytes.HasPrefix(head, []byte("PERFILE2")):
		return nil, errors.New("it is perf's own data, and " + wanted + `; fold it first, as "perf script report stackcollapse" does`)
	case binary && tooLarge:
		return nil, notPprof
	case binary:
		return nil, fmt.Errorf("not a valid pprof profile: %w", notPprof)
	case bytes.HasPrefix(head, []byte("{")), bytes.HasPrefix(head, []byte("<!")), bytes.HasPrefix(head, []byte("<?")):
		return nil, errors.New(wanted + ", not JSON, HTML or SVG: record with -o FILE.pb.gz")
	}
	return nil, notFolded
}

// isLegacyPprof knows the headers of the formats that came before profile.proto.
func isLegacyPprof(head []byte) bool {
	// A CPU profile begins with the words 0, 3 and 0 (1 for Java), of either size and byte order.
	zeros := func(n int) string { return strings.Repeat("\x00", n) }
	starts := []string{zeros(4) + "\x03" + zeros(3), zeros(7) + "\x03" + zeros(3), zeros(8) + "\x03" + zeros(7), zeros(15) + "\x03" + zeros(7),
		"heap profile:", "heap_v2/", "--- heapz", "--- threadz", "--- contention", "--- mutex:", "--- symbol"}
	line, _, _ := strings.Cut(string(head), "\n")
	return slices.ContainsFunc(starts, func(start string) bool { return bytes.HasPrefix(head, []byte(start)) }) ||
		strings.Contains(line, " profile: total ")
}

// checkTotals makes sure that no sum of p's values can overflow.
func checkTotals(p *stack.Profile) error {
	for ; p != nil; p = p.Waits {
		for m, metric := range p.Metrics {
			room := int64(math.MaxInt64)
			for _, s := range p.Samples {
				room -= max(s.Values[m], -s.Values[m])
				if room < 0 || s.Values[m] == math.MinInt64 {
					return fmt.Errorf("its %q values add up to more than 63 bits hold", metric.Name)
				}
			}
		}
	}
	return nil
}
