package remote

import (
	"cmp"
	"io"
	"slices"
)

const (
	// A gap shorter than a page is read through: that costs less than another
	// system call, and touches no page that is not wanted.
	maxGap    = 4096
	maxJoined = 256 << 10
)

// A Range is the addresses from Start up to End.
type Range struct{ Start, End uint64 }

// A Batch reads many small ranges of memory, joining those that lie close together.
type Batch struct {
	Memory io.ReaderAt
	order  []int
	buffer []byte
}

// Each calls visit with every range that is not empty, in order of address. Its
// data is nil if it could not be read, and is valid only during the call.
func (b *Batch) Each(ranges []Range, visit func(i int, data []byte)) {
	b.order = b.order[:0]
	for i, r := range ranges {
		if r.Start < r.End {
			b.order = append(b.order, i)
		}
	}
	slices.SortFunc(b.order, func(i, j int) int { return cmp.Compare(ranges[i].Start, ranges[j].Start) })
	for rest := b.order; len(rest) > 0; {
		joined, n := ranges[rest[0]], 1
		for ; n < len(rest); n++ {
			next := ranges[rest[n]]
			if next.Start-min(next.Start, joined.End) >= maxGap || next.End-joined.Start > maxJoined {
				break
			}
			joined.End = max(joined.End, next.End)
		}
		data := b.Read(joined)
		for _, i := range rest[:n] {
			if r := ranges[i]; data != nil {
				visit(i, data[r.Start-joined.Start:r.End-joined.Start])
			} else {
				visit(i, b.Read(r))
			}
		}
		rest = rest[n:]
	}
}

// Read returns one range, which is valid until the next read; nil if it cannot be read.
func (b *Batch) Read(r Range) []byte {
	size := r.End - r.Start
	if size > MaxRead || int64(r.End) < 0 {
		return nil
	}
	// A size that was read as it changed can be huge, and is not worth making room for.
	if size > maxJoined && len(readAt(b.Memory, r.End-1, 1)) == 0 {
		return nil
	}
	b.buffer = slices.Grow(b.buffer[:0], int(size))[:size]
	if n, _ := b.Memory.ReadAt(b.buffer, int64(r.Start)); n < len(b.buffer) {
		return nil
	}
	return b.buffer
}
