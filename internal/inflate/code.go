package inflate

import "math/bits"

const (
	maxCodeBits = 15
	shortBits   = 11
	shortCodes  = 1 << shortBits
	maxSymbols  = 288
)

// An entry is a symbol's meaning and the size of its code. From the lowest byte: all its bits,
// the code's bits and the kind, and two bytes of value.
type entry uint32

const (
	unknown entry = iota << 14
	literal
	span // a length or a distance
	endOfBlock
)

func meaning(kind entry, value, extraBits int) entry { return kind | entry(value<<16|extraBits) }

func (e entry) withCode(size int) entry { return e + entry(size<<8|size) }

func (e entry) kind() entry     { return e & (3 << 14) }
func (e entry) size() uint      { return uint(e & 63) }
func (e entry) codeBits() uint  { return uint(e >> 8 & 63) }
func (e entry) extraBits() uint { return e.size() - e.codeBits() }
func (e entry) value() int      { return int(e >> 16) }

// valueIn adds the extra bits, from a stream that starts with the entry's code.
func (e entry) valueIn(stream uint64) int {
	return e.value() + int(stream&(1<<e.size()-1)>>e.codeBits())
}

// A code is a canonical Huffman code.
type code struct {
	short  [shortCodes]entry // by the next bits of the stream; unknown for a longer code
	sorted [maxSymbols]entry // in the order of their codes
	counts [maxCodeBits + 1]uint16
}

// build takes the size of each symbol's code. As in zlib, the codes must fill
// their space exactly, unless there is at most one, of one bit.
func (c *code) build(sizes []byte, meaningOf func(symbol int) entry) bool {
	clear(c.counts[:])
	for _, size := range sizes {
		c.counts[size]++
	}
	var next [maxCodeBits + 1]int
	symbols, free := 0, 1
	for size := 1; size <= maxCodeBits; size++ {
		next[size], symbols, free = symbols, symbols+int(c.counts[size]), 2*free-int(c.counts[size])
	}
	if free < 0 || free > 0 && symbols > int(c.counts[1]) {
		return false
	}
	for symbol, size := range sizes {
		if size != 0 {
			c.sorted[next[size]] = meaningOf(symbol).withCode(int(size))
			next[size]++
		}
	}
	// A table for one more bit is the last one twice, and the codes of that size.
	c.short[0] = unknown
	word, left := uint16(0), c.sorted[:]
	for size := 1; size <= shortBits; size, word = size+1, word<<1 {
		copy(c.short[1<<(size-1):], c.short[:1<<(size-1)])
		for _, e := range left[:c.counts[size]] {
			c.short[bits.Reverse16(word)>>(16-size)] = e
			word++
		}
		left = left[c.counts[size]:]
	}
	return true
}

// find returns the entry whose code a stream starts with.
func (c *code) find(stream uint64) entry {
	if e := c.short[stream%shortCodes]; e.kind() != unknown {
		return e
	}
	// rank is the place of the bits so far among the codes of their size.
	rank, passed := 0, 0
	for _, count := range c.counts[1:] {
		if rank, stream = rank<<1|int(stream&1), stream>>1; rank < int(count) {
			return c.sorted[passed+rank]
		}
		rank, passed = rank-int(count), passed+int(count)
	}
	return unknown
}

func lengthMeaning(symbol int) entry {
	const end, last = 256, 285
	switch n := symbol - (end + 1); {
	case symbol < end:
		return meaning(literal, symbol, 0)
	case symbol == end:
		return endOfBlock
	case symbol > last:
		return unknown
	case symbol == last:
		return meaning(span, maxMatch, 0)
	case n < 4:
		return meaning(span, 3+n, 0)
	default:
		return meaning(span, 3+(4+n%4)<<(n/4-1), n/4-1)
	}
}

func distanceMeaning(symbol int) entry {
	switch {
	case symbol >= maxDistanceSymbols:
		return unknown
	case symbol < 2:
		return meaning(span, 1+symbol, 0)
	}
	return meaning(span, 1+(2+symbol%2)<<(symbol/2-1), symbol/2-1)
}
