package debuginfo

import (
	"bytes"
	"debug/dwarf"
	"encoding/binary"
	"strings"
	"testing"

	"github.com/fpstack/fpstack/internal/elfview"
	"github.com/fpstack/fpstack/internal/elfview/elftest"
	"github.com/fpstack/fpstack/internal/testprog"
)

var join, sized = elftest.Bytes, elftest.Sized

const someCode = uint64(0x1000)

// The abbreviations of madeUp. Each entry with code covers someCode.
const (
	rootWithLines = 1 + iota
	rootWithRanges
	namedFunction
	inlinedCall
	wide // it has the attributes that the test adds
)

var (
	extent  = join(someCode, 16)
	abbrevs = join(
		rootWithLines, int(dwarf.TagCompileUnit), 1, "\x11\x01\x12\x0b\x10\x0b\x00\x00", // low_pc, high_pc, stmt_list
		rootWithRanges, int(dwarf.TagCompileUnit), 0, "\x55\x0b\x00\x00", // ranges
		namedFunction, int(dwarf.TagSubprogram), 1, "\x11\x01\x12\x0b\x03\x08\x00\x00", // low_pc, high_pc, name
		inlinedCall, int(dwarf.TagInlinedSubroutine), 1, "\x11\x01\x12\x0b\x00\x00",
		wide, int(dwarf.TagVariable), 0)
)

func unit(entries ...any) []byte { return sized(uint16(4), uint32(0), 8, join(entries...)) }

// lines is a DWARF 5 line table with so many files, and no rows.
func lines(files int) []byte {
	const onlyPaths = "\x01\x01\x08"
	header := sized(1, 1, 1, 0, 1, 1, onlyPaths, 0, onlyPaths, binary.AppendUvarint(nil, uint64(files)), make([]byte, files))
	return sized(uint16(5), 8, 0, header)
}

// Each case makes DWARF with n of something, which is sound at the limit and not past it.
func TestLimits(t *testing.T) {
	type sections map[string][]byte
	function := func(name string, children ...any) []byte {
		return unit(rootWithLines, extent, 0, namedFunction, extent, name, 0, join(children...), 0, 0)
	}
	for _, c := range []struct {
		name, warning string
		sound, past   int
		mebibytes     uint64
		make          func(n int) sections
	}{
		{"string", "an entry", maxString - 1, maxString, 4, func(n int) sections {
			return sections{"info": function(strings.Repeat("f", n))}
		}},
		{"attributes", "an entry", maxAttributes, maxAttributes + 1, 1, func(n int) sections {
			return sections{"info": function("f", wide), "abbrev": join(abbrevs, strings.Repeat("\x3f\x19", n), 0, 0)}
		}},
		{"nesting", "the nesting", maxDepth - 2, 100_000, 4, func(n int) sections {
			return sections{"info": function("f", bytes.Repeat(join(inlinedCall, extent), n), make([]byte, n))}
		}},
		{"files", "the line table", 1000, maxFiles + 1, 1, func(n int) sections {
			return sections{"info": function("f"), "line": lines(n)}
		}},
		{"list", "a range list", 1000, maxListBytes / 16, 1, func(n int) sections {
			list := join(bytes.Repeat(join(someCode, someCode), n), someCode, someCode+1, make([]byte, 16))
			return sections{"info": unit(rootWithRanges, 0), "ranges": list}
		}},
		{"units that share a list", "far more work", 2, 10_000, 128, func(n int) sections {
			list := join(bytes.Repeat(join(uint64(8), uint64(9)), 1000), make([]byte, 16))
			return sections{"info": bytes.Repeat(unit(rootWithRanges, 0), n), "ranges": list}
		}},
	} {
		t.Run(c.name, func(t *testing.T) {
			for n, want := range map[int]string{c.sound: "", c.past: c.warning} {
				var all []elftest.Section
				for _, from := range []sections{c.make(n), {"abbrev": abbrevs, "line": lines(0)}} { // the first of a name counts
					for name, data := range from {
						all = append(all, elftest.Section{Name: ".debug_" + name, Data: data})
					}
				}
				file, err := elfview.Parse(elftest.Build(all...))
				if err != nil {
					t.Fatal(err)
				}
				var said string
				testprog.Capped(t, c.mebibytes, func() {
					New(Source{File: file, Warn: func(text string) { said += text }}).CallsAt(someCode)
				})
				if !strings.Contains(said, want) || (said == "") != (want == "") {
					t.Errorf("with %d, it says %q", n, said)
				}
			}
		})
	}
}
