package cfi

import (
	"bytes"
	"errors"

	"github.com/fpstack/fpstack/internal/leb128"
)

// ErrDamaged reports call frame information that breaks the format or our limits.
var ErrDamaged = errors.New("damaged call frame information")

// A reader decodes a section. Its first failure sticks, and all that follows
// reads as zero, so callers check bad once, at the end.
type reader struct {
	data     []byte
	vaddr    uint64 // of data[0]
	wordSize int
	bad      bool
}

func (r *reader) fail() { r.data, r.bad = nil, true }

func (r *reader) take(n uint64) []byte {
	if n > uint64(len(r.data)) {
		r.fail()
		return nil
	}
	taken := r.data[:n]
	r.data, r.vaddr = r.data[n:], r.vaddr+n
	return taken
}

// split takes the next n bytes as a reader of their own.
func (r *reader) split(n uint64) reader {
	part := *r
	part.data = r.take(n)
	part.bad = r.bad
	return part
}

func (r *reader) unsigned(size int) (value uint64) {
	for i, b := range r.take(uint64(size)) {
		value |= uint64(b) << (8 * i)
	}
	return value
}

func (r *reader) signed(size int) int64 {
	shift := 64 - 8*size
	return int64(r.unsigned(size)<<shift) >> shift
}

func (r *reader) byte() byte { return byte(r.unsigned(1)) }

func (r *reader) uleb() uint64 { return number(r, leb128.Unsigned) }

func (r *reader) sleb() int64 { return number(r, leb128.Signed) }

func number[T any](r *reader, decode func([]byte) (T, int)) T {
	value, size := decode(r.data)
	if size == 0 {
		r.fail()
	}
	r.take(uint64(size))
	return value
}

func (r *reader) block() []byte { return r.take(r.uleb()) }

// maxExpression is several times the longest that compilers write. Each cached rule may keep one for each register.
const maxExpression = 128

// expression returns a copy of a block.
func (r *reader) expression() []byte {
	code := r.block()
	if len(code) > maxExpression {
		r.fail()
		return nil
	}
	return bytes.Clone(code)
}

// Pointer encodings (DW_EH_PE_*): a format in the low bits, a base in the high ones.
const (
	encodingWord    = 0x00
	encodingFormat  = 0x0f
	encodingPCRel   = 0x10
	encodingDataRel = 0x30
	encodingSdata4  = 0x0b
)

// pointer reads an address that is absolute or relative to its own place.
func (r *reader) pointer(encoding byte) (value uint64) {
	switch encoding &^ encodingFormat {
	case 0:
	case encodingPCRel:
		value = r.vaddr
	default:
		r.fail()
	}
	switch format := encoding & encodingFormat; format {
	case encodingWord, 0x08:
		value += r.unsigned(r.wordSize)
	case 0x01:
		value += r.uleb()
	case 0x02, 0x03, 0x04:
		value += r.unsigned(1 << (format - 1))
	case 0x09:
		value += uint64(r.sleb())
	case 0x0a, 0x0b, 0x0c:
		value += uint64(r.signed(1 << (format - 9)))
	default:
		r.fail()
	}
	return r.wrap(value)
}

// wrap cuts a value to the size of an address.
func (r *reader) wrap(value uint64) uint64 {
	if r.wordSize == 4 {
		return uint64(uint32(value))
	}
	return value
}
