package perfmap

import (
	"slices"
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

// withoutEarlierProcess drops the lines that another process may have left at the start of a file. If the first line
// is not in our process's code, all are dropped up to the last such line. If that line comes again, as it does
// when addresses are not randomised, the process began there.
func (all entries) withoutEarlierProcess(isCode func(addr uint64) bool) entries {
	if len(all) == 0 {
		return all
	}
	foreign := !isCode(all[0].start)
	for i, e := range slices.Backward(all) {
		if foreign && !isCode(e.start) {
			return all[i+1:]
		} else if !foreign && e == all[0] {
			return all[i:]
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

// blockSize is how many entries a search can pass over at once.
const blockSize = 4096

// An extent holds all the addresses of a block of entries. A compiler fills memory
// more or less in order, so few blocks' extents hold any one address.
type extent struct{ low, high uint64 }

// extend adds the extents of the blocks that have become full.
func (all entries) extend(extents []extent) []extent {
	for len(extents) < len(all)/blockSize {
		x := extent{low: ^uint64(0)}
		for _, e := range all[len(extents)*blockSize:][:blockSize] {
			x.low, x.high = min(x.low, e.start), max(x.high, e.start+e.size)
		}
		extents = append(extents, x)
	}
	return extents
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
