package inflate

import (
	"io"
	"slices"
)

const maxLengthSymbols, maxDistanceSymbols = 286, 30

// startBlock reads a block's header.
func (d *Decoder) startBlock() error {
	const stored, fixed, dynamic = 0, 1, 2
	d.isLast = d.take(1) == 1
	kind := d.take(2)
	d.isStored = kind == stored
	switch kind {
	case stored:
		d.skipToByte()
		d.storedLeft = d.take(16)
		d.inBlock = d.storedLeft^d.take(16) == 0xffff
		d.skipToByte()
	case fixed:
		d.hasFixedCodes = d.hasFixedCodes || d.useFixedCodes()
		d.inBlock = d.hasFixedCodes
	case dynamic:
		d.hasFixedCodes, d.inBlock = false, d.readCodes()
	}
	switch {
	case d.overrun():
		return io.ErrUnexpectedEOF
	case !d.inBlock:
		return errCorrupt
	}
	return nil
}

func (d *Decoder) useFixedCodes() bool {
	run := func(size byte, symbols int) []byte { return slices.Repeat([]byte{size}, symbols) }
	return d.useCodes(slices.Concat(run(8, 144), run(9, 112), run(7, 24), run(8, 8)), run(5, 32))
}

func (d *Decoder) useCodes(lengths, distances []byte) bool {
	return d.lengths.build(lengths, lengthMeaning) && d.distances.build(distances, distanceMeaning)
}

// readCodes reads the sizes of a block's codes, which are in a code of their own.
func (d *Decoder) readCodes() bool {
	lengths, distances, given := 257+d.take(5), 1+d.take(5), 4+d.take(4)
	order := [...]byte{16, 17, 18, 0, 8, 7, 9, 6, 10, 5, 11, 4, 12, 3, 13, 2, 14, 1, 15}
	var ownSizes [len(order)]byte
	for _, symbol := range order[:given] {
		ownSizes[symbol] = byte(d.take(3))
	}
	own := &d.distances // not in use yet
	itself := func(symbol int) entry { return meaning(literal, symbol, 0) }
	if lengths > maxLengthSymbols || distances > maxDistanceSymbols || !own.build(ownSizes[:], itself) {
		return false
	}
	const again, fewZeros, manyZeros = 16, 17, 18
	var room [maxLengthSymbols + maxDistanceSymbols]byte
	sizes := room[:0]
	for len(sizes) < lengths+distances {
		e := d.symbol(own)
		size, times := byte(e.value()), 1
		switch {
		case e.kind() == unknown, size == again && len(sizes) == 0:
			return false
		case size == again:
			size, times = sizes[len(sizes)-1], 3+d.take(2)
		case size == fewZeros:
			size, times = 0, 3+d.take(3)
		case size == manyZeros:
			size, times = 0, 11+d.take(7)
		}
		for range times {
			sizes = append(sizes, size)
		}
	}
	return len(sizes) == lengths+distances && d.useCodes(sizes[:lengths], sizes[lengths:])
}
