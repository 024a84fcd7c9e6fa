// Package sourcemap reads source maps (ECMA-426), which lead from generated JavaScript to what was written.
//
// github.com/go-sourcemap/sourcemap is not used, because it answers for code that has
// no source with the position of the code before it, even from another line.
package sourcemap

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"path"
	"slices"
	"sort"
	"strings"
)

const maxSegments = 1 << 22

// A Map is one script's source map.
type Map struct {
	sources  []string
	segments []segment // in the order of the generated code
}

// A segment says where the generated code from one column on came from. Lines count from zero.
type segment struct {
	line, column       int32
	source, sourceLine int32 // source is negative for code that the compiler added
}

type document struct {
	Version    int
	SourceRoot string
	Sources    []string
	Mappings   string
	// Sections are the maps of scripts that were joined.
	Sections []struct {
		Offset struct{ Line, Column int32 }
		Map    document
	}
}

// Parse reads a map whose sources are relative to dir.
func Parse(data []byte, dir string) (*Map, error) {
	var d document
	if err := json.Unmarshal(data, &d); err != nil {
		return nil, err
	}
	if d.Version != 3 {
		return nil, fmt.Errorf("its version is %d, not 3", d.Version)
	}
	m := &Map{}
	err := m.add(&d, dir, segment{})
	for _, section := range d.Sections {
		err = cmp.Or(err, m.add(&section.Map, dir, segment{line: section.Offset.Line, column: section.Offset.Column}))
	}
	if err != nil {
		return nil, err
	}
	if !slices.IsSortedFunc(m.segments, compare) {
		slices.SortStableFunc(m.segments, compare)
	}
	return m, nil
}

func compare(a, b segment) int {
	return cmp.Or(cmp.Compare(a.line, b.line), cmp.Compare(a.column, b.column))
}

// Find returns the source of a position in the generated code. Lines count from one, and columns from zero, in UTF-16 units.
func (m *Map) Find(line, column int) (file string, sourceLine int, ok bool) {
	wanted := segment{line: int32(line - 1), column: int32(column)}
	after := sort.Search(len(m.segments), func(i int) bool { return compare(m.segments[i], wanted) > 0 })
	if after == 0 {
		return "", 0, false
	}
	s := m.segments[after-1]
	if s.line != wanted.line || s.source < 0 || m.sources[s.source] == "" {
		return "", 0, false
	}
	return m.sources[s.source], int(s.sourceLine) + 1, true
}

var errMappings = errors.New("its mappings are damaged")

// add decodes a document's mappings, for code that begins at an offset. Each number is a difference from the last of its kind.
func (m *Map) add(d *document, dir string, at segment) error {
	first := int32(len(m.sources))
	at.source = first
	for _, source := range d.Sources {
		m.sources = append(m.sources, resolve(dir, d.SourceRoot, source))
	}
	var fields []int32
	for line := range strings.SplitSeq(d.Mappings, ";") {
		for text := range strings.SplitSeq(line, ",") {
			if text == "" {
				continue
			}
			fields = appendNumbers(fields[:0], text)
			if len(fields) != 1 && len(fields) != 4 && len(fields) != 5 {
				return errMappings
			}
			at.column += fields[0]
			s := segment{line: at.line, column: at.column, source: -1}
			if len(fields) > 1 {
				at.source, at.sourceLine = at.source+fields[1], at.sourceLine+fields[2]
				if at.source < first || int(at.source) >= len(m.sources) || at.sourceLine < 0 {
					return errMappings
				}
				s = at
			}
			if len(m.segments) == maxSegments {
				return fmt.Errorf("it has more than %d segments", maxSegments)
			}
			m.segments = append(m.segments, s)
		}
		at.line, at.column = at.line+1, 0
	}
	return nil
}

// appendNumbers decodes base 64 digits of five bits, lowest first, whose sixth says that more follow.
// A number's lowest bit is its sign. It returns nil if the text is damaged.
func appendNumbers(numbers []int32, text string) []int32 {
	const digits, mostNumbers = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/", 5
	var value, shift int64
	for i := range len(text) {
		digit := int64(strings.IndexByte(digits, text[i]))
		if digit < 0 || shift > 30 || len(numbers) == mostNumbers {
			return nil
		}
		value |= digit & 31 << shift
		shift += 5
		if digit&32 == 0 {
			numbers = append(numbers, int32(value>>1*(1-value&1*2)))
			value, shift = 0, 0
		}
	}
	if shift != 0 {
		return nil
	}
	return numbers
}

// resolve gives the path of a source. A bundler's own scheme, as in "webpack://app/./a.ts", leaves one within its project.
func resolve(dir, root, source string) string {
	const longest = 4096
	if source == "" || len(dir)+len(root)+len(source) > longest {
		return ""
	}
	if root != "" && !strings.Contains(source, "://") {
		source = strings.TrimSuffix(root, "/") + "/" + source
	}
	scheme, rest, isURL := strings.Cut(source, "://")
	if isURL && scheme != "file" {
		return strings.TrimPrefix(path.Clean(rest), "/")
	}
	return Path(dir, source)
}

// Path turns a file URL, or one that is relative to dir, into a path.
func Path(dir, reference string) string {
	reference = strings.TrimPrefix(reference, "file://")
	if unescaped, err := url.PathUnescape(reference); err == nil {
		reference = unescaped
	}
	if path.IsAbs(reference) {
		return path.Clean(reference)
	}
	return path.Join(dir, reference)
}
