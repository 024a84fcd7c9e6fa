package procfs

import (
	"bytes"
	"slices"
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
	labelVDSO(mappings)
	return mappings
}

// labelVDSO names the code that follows [vvar], where the kernel has not, as gVisor does not.
func labelVDSO(mappings vmem.Map) {
	data := slices.IndexFunc(mappings, func(m vmem.Mapping) bool { return m.Path == "[vvar]" })
	if data < 0 || data+1 == len(mappings) || slices.ContainsFunc(mappings, func(m vmem.Mapping) bool { return m.Path == "[vdso]" }) {
		return
	}
	if code := &mappings[data+1]; code.Path == "" && code.Start == mappings[data].End && code.Perm == vmem.Read|vmem.Exec {
		code.Path = "[vdso]"
	}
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
