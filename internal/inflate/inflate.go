// Package inflate decodes deflate (RFC 1951) from one slice into another.
//
// Naming an address takes the start of some seven debug sections, often a few kilobytes of each.
// A general reader sets up a window of its own for each, and fills 32 KiB of it at a time.
// This decodes in place, and stops where it is asked to.
package inflate

import (
	"encoding/binary"
	"errors"
	"io"
)

const (
	// History is how far back the output must still be there.
	History = 32 << 10
	// Slack is the room that the output needs beyond what is asked for.
	Slack = maxMatch + 2*8

	maxMatch = 258
)

var errCorrupt = errors.New("corrupt deflate data")

// A Decoder is a place in a deflate stream.
type Decoder struct {
	input
	inBlock, isStored, isLast bool
	storedLeft                int
	err                       error
	lengths, distances        code
	hasFixedCodes             bool // a block of ten bits may ask for them
}

// New returns a Decoder at the start of a stream.
func New(stream []byte) *Decoder { return &Decoder{input: input{data: stream}} }

// Consumed is how many bytes of the stream will not be read again.
func (d *Decoder) Consumed() int { return min(d.offset(), len(d.data)) }

// Extend appends to out until it has at least n bytes. out ends in the last [History] bytes of
// the output so far, and has a capacity of n + [Slack]. Nothing beyond the result is changed,
// unless there is an error, which is [io.EOF] if the stream is sound and too short.
func (d *Decoder) Extend(out []byte, n int) ([]byte, error) {
	for len(out) < n && d.err == nil {
		switch {
		case d.inBlock && d.isStored:
			out, d.err = d.copyStored(out, n)
		case d.inBlock:
			out, d.err = d.decodeSymbols(out, n)
		case d.isLast:
			d.err = io.EOF
		default:
			d.err = d.startBlock()
		}
	}
	return out, d.err
}

func (d *Decoder) copyStored(out []byte, n int) ([]byte, error) {
	size := min(d.storedLeft, n-len(out), len(d.data)-d.next)
	if size == 0 && d.storedLeft > 0 {
		return out, io.ErrUnexpectedEOF
	}
	out = append(out, d.data[d.next:d.next+size]...)
	d.next, d.storedLeft = d.next+size, d.storedLeft-size
	d.inBlock = d.storedLeft > 0
	return out, nil
}

// decodeSymbols goes on until out has n bytes or the block ends.
func (d *Decoder) decodeSymbols(out []byte, n int) ([]byte, error) {
	for len(out) < n && d.inBlock {
		out = d.decodeQuickly(out, n)
		longer, err := d.decodeOne(out)
		if d.overrun() {
			return out, io.ErrUnexpectedEOF
		}
		if out = longer; err != nil {
			return out, err
		}
	}
	return out, nil
}

// decodeOne decodes any one symbol, with every check.
func (d *Decoder) decodeOne(out []byte) ([]byte, error) {
	first := d.symbol(&d.lengths)
	switch first.kind() {
	case literal:
		return append(out, byte(first.value())), nil
	case endOfBlock:
		d.inBlock = false
		return out, nil
	case span:
		length := first.value() + d.take(first.extraBits())
		second := d.symbol(&d.distances)
		distance := second.value() + d.take(second.extraBits())
		if second.kind() == span && distance <= len(out) {
			for range length {
				out = append(out, out[len(out)-distance])
			}
			return out, nil
		}
	}
	return out, errCorrupt
}

// decodeQuickly is decodeOne for the usual symbols, away from the ends of the input and the output.
// It stops before any other. It copies by whole words, and so runs ahead of its result, but not past n.
func (d *Decoder) decodeQuickly(out []byte, n int) []byte {
	at, buffer := len(out), out[:n]
	data, next, bits, count := d.data, d.next, d.bits, d.count
	for at < len(buffer)-Slack && next < len(data)-8 {
		bits |= binary.LittleEndian.Uint64(data[next:next+8:next+8]) << (count & 63)
		next += int(63-count) >> 3
		count |= 56

		first := d.lengths.short[bits%shortCodes]
		if first.kind() == literal {
			buffer[at] = byte(first.value())
			at, bits, count = at+1, bits>>first.size(), count-first.size()
			if first = d.lengths.short[bits%shortCodes]; first.kind() == literal {
				buffer[at] = byte(first.value())
				at, bits, count = at+1, bits>>first.size(), count-first.size()
				continue
			}
		}
		// 56 bits are enough for a literal, and then these two codes with their 5 and 13 extra bits.
		rest := bits >> first.size()
		second := d.distances.short[rest%shortCodes]
		length, distance := first.valueIn(bits), second.valueIn(rest)
		if first.kind() != span || second.kind() != span || distance > at {
			break
		}
		bits, count = rest>>second.size(), count-first.size()-second.size()

		from, end := at-distance, at+length
		if distance < 8 {
			for ; at < end; at, from = at+1, from+1 {
				buffer[at] = buffer[from]
			}
			continue
		}
		for ; at < end; at, from = at+16, from+16 {
			to, source := buffer[at:at+16:at+16], buffer[from:from+16:from+16]
			binary.LittleEndian.PutUint64(to, binary.LittleEndian.Uint64(source))
			binary.LittleEndian.PutUint64(to[8:], binary.LittleEndian.Uint64(source[8:]))
		}
		at = end
	}
	d.next, d.bits, d.count = next, bits, count
	return out[:at]
}
