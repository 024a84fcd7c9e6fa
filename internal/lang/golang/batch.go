package golang

import (
	"cmp"
	"slices"
)

const (
	// A gap shorter than a page is read through: that costs less than another
	// system call, and touches no page that is not wanted.
	maxGap  = 4096
	maxRead = 256 << 10
)

// A batch reads many small ranges of memory, joining those that lie close together.
type batch struct {
	memory
	order  []int
	buffer []byte
}

// each calls visit with every range that is not empty, in order of address. Its
// data is nil if it could not be read, and is valid only during the call.
func (b *batch) each(ranges []span, visit func(i int, data []byte)) {
	b.order = b.order[:0]
	for i, s := range ranges {
		if s.lo < s.hi {
			b.order = append(b.order, i)
		}
	}
	slices.SortFunc(b.order, func(i, j int) int { return cmp.Compare(ranges[i].lo, ranges[j].lo) })
	for rest := b.order; len(rest) > 0; {
		joined, n := ranges[rest[0]], 1
		for ; n < len(rest); n++ {
			next := ranges[rest[n]]
			if next.lo-min(next.lo, joined.hi) >= maxGap || next.hi-joined.lo > maxRead {
				break
			}
			joined.hi = max(joined.hi, next.hi)
		}
		data := b.fetch(joined)
		for _, i := range rest[:n] {
			if s := ranges[i]; data != nil {
				visit(i, data[s.lo-joined.lo:s.hi-joined.lo])
			} else {
				visit(i, b.fetch(s))
			}
		}
		rest = rest[n:]
	}
}

func (b *batch) fetch(s span) []byte {
	size := int(s.hi - s.lo)
	// A g that was read as it changed can give a huge range, which is not worth making room for.
	if size > maxRead && !b.read(s.hi-1, make([]byte, 1)) {
		return nil
	}
	b.buffer = slices.Grow(b.buffer[:0], size)[:size]
	if !b.read(s.lo, b.buffer) {
		return nil
	}
	return b.buffer
}
