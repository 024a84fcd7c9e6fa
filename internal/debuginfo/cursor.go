package debuginfo

import (
	"bytes"
	"encoding/binary"

	"github.com/fpstack/fpstack/internal/elfview"
	"github.com/fpstack/fpstack/internal/leb128"
)

// maxString bounds a string. Mangled names reach tens of kilobytes.
const maxString = 1 << 18

// A cursor reads little-endian data. Past the end it gives zeros, and is failed from then on.
type cursor struct {
	data   []byte
	at     uint64
	failed bool
}

// cursorAt starts at an offset of a section, of which it inflates at least size bytes more.
func cursorAt(section *elfview.Content, offset, size uint64) cursor {
	return cursor{data: section.Range(offset, offset+min(size, section.Size())), at: offset}
}

func (c *cursor) more() bool { return c.at < uint64(len(c.data)) }

func (c *cursor) fail() { c.at, c.failed = uint64(len(c.data)), true }

func (c *cursor) bytes(n uint64) []byte {
	if size := uint64(len(c.data)); c.at > size || n > size-c.at {
		c.fail()
		return nil
	}
	c.at += n
	return c.data[c.at-n : c.at]
}

func (c *cursor) byte() byte {
	if !c.more() {
		c.fail()
		return 0
	}
	c.at++
	return c.data[c.at-1]
}

// fixed reads a number of up to 8 bytes.
func (c *cursor) fixed(size uint64) uint64 {
	b := c.bytes(size)
	switch len(b) {
	case 4:
		return uint64(binary.LittleEndian.Uint32(b))
	case 8:
		return binary.LittleEndian.Uint64(b)
	}
	var value uint64
	for i, part := range b {
		value |= uint64(part) << (8 * i)
	}
	return value
}

func (c *cursor) rest() []byte { return c.data[min(c.at, uint64(len(c.data))):] }

func (c *cursor) unsigned() uint64 {
	value, size := leb128.Unsigned(c.rest())
	c.passNumber(size)
	return value
}

func (c *cursor) signed() int64 {
	value, size := leb128.Signed(c.rest())
	c.passNumber(size)
	return value
}

func (c *cursor) passNumber(size int) {
	c.at += uint64(size)
	if size == 0 {
		c.fail()
	}
}

func (c *cursor) string() []byte {
	rest := c.rest()
	if n := bytes.IndexByte(rest[:min(len(rest), maxString)], 0); n >= 0 {
		return c.bytes(uint64(n) + 1)[:n]
	}
	c.fail()
	return nil
}

// length reads the field that opens a unit or a table, which also tells the size of its offsets.
func (c *cursor) length() (end, offsetSize uint64) {
	size, offsetSize := c.fixed(4), uint64(4)
	if size == 0xffffffff {
		size, offsetSize = c.fixed(8), 8
	}
	if c.at+size < size {
		c.fail()
		return c.at, offsetSize
	}
	return c.at + size, offsetSize
}

// limit ends the data at an offset, which it must reach.
func (c *cursor) limit(end uint64) {
	if end > uint64(len(c.data)) || end < c.at {
		c.fail()
		return
	}
	c.data = c.data[:end]
}

// element reads from an array of numbers that starts at base.
func element(section *elfview.Content, base, index, size uint64) (value uint64, ok bool) {
	if index > section.Size() || base > section.Size() {
		return 0, false
	}
	c := cursorAt(section, base+index*size, size)
	value = c.fixed(size)
	return value, !c.failed
}
