package perfmap

import (
	"strconv"
	"strings"

	"github.com/fpstack/fpstack/internal/printable"
)

// maxName is the bytes of a name that are kept.
const maxName = 1024

type entry struct {
	start, size uint64
	name        string
}

// entries is in the order of the file.
type entries []entry

// parse appends the lines of text that make sense.
func (all entries) parse(text string) entries {
	for line := range strings.Lines(text) {
		start, rest, ok := cutNumber(line)
		size, rest, ok2 := cutNumber(rest)
		if name := strings.TrimSpace(rest); ok && ok2 && name != "" && start < start+size {
			all = append(all, entry{start, size, printable.Cut(name, maxName)})
		}
	}
	return all
}

func cutNumber(text string) (number uint64, rest string, ok bool) {
	text = strings.TrimLeft(text, " \t")
	end := strings.IndexAny(text, " \t")
	if end < 0 {
		return 0, "", false
	}
	number, err := strconv.ParseUint(strings.TrimPrefix(text[:end], "0x"), 16, 64)
	return number, text[end:], err == nil
}

// latest returns the last name for an address, or "".
func (all entries) latest(addr uint64) string {
	for i := len(all) - 1; i >= 0; i-- {
		if e := &all[i]; addr-e.start < e.size {
			return e.name
		}
	}
	return ""
}
