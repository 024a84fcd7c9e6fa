package procfs

import (
	"bytes"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/fpstack/fpstack/vmem"
)

// ParseMaps parses the maps file. The kernel writes it a page at a time while
// the process runs on, so lines may overlap; the later one wins.
func ParseMaps(text []byte) vmem.Map {
	mappings := make(vmem.Map, 0, bytes.Count(text, []byte("\n")))
	for line := range bytes.Lines(text) {
		m, ok := ParseMapping(line)
		if !ok {
			continue
		}
		for len(mappings) > 0 && mappings[len(mappings)-1].End > m.Start {
			mappings = mappings[:len(mappings)-1]
		}
		mappings = append(mappings, m)
	}
	return mappings
}

// ParseMapping parses one line of maps, or a heading of smaps.
func ParseMapping(line []byte) (m vmem.Mapping, ok bool) {
	m.Start, line = hexadecimal(line)
	m.End, line = hexadecimal(line)
	if m.End <= m.Start || len(line) < 5 || line[4] != ' ' {
		return m, false
	}
	for i := range 4 {
		if line[i] == "rwxs"[i] {
			m.Perm |= 1 << i
		}
	}
	m.Offset, line = hexadecimal(line[5:])
	major, line := hexadecimal(line)
	minor, line := hexadecimal(line)
	m.Dev = unix.Mkdev(uint32(major), uint32(minor))
	m.Inode, line = decimal(line)
	path := string(bytes.TrimSuffix(bytes.TrimLeft(line, " "), []byte("\n")))
	path, m.Deleted = strings.CutSuffix(path, " (deleted)")
	m.Path = strings.ReplaceAll(path, `\012`, "\n") // the only character that the kernel escapes
	return m, true
}
