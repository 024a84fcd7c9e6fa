package pprof

import (
	"encoding/binary"
	"errors"
	"iter"
)

// The wire types of protocol buffers.
const (
	wireVarint  = 0
	wireFixed64 = 1
	wireBytes   = 2
	wireFixed32 = 5
)

// A message is an encoded protocol buffer. Its methods append a field.
type message []byte

// number leaves out a zero, which is what a missing field means.
func (m message) number(field int, value uint64) message {
	if value == 0 {
		return m
	}
	return binary.AppendUvarint(binary.AppendUvarint(m, uint64(field)<<3|wireVarint), value)
}

func (m message) bytes(field int, data []byte) message {
	m = binary.AppendUvarint(m, uint64(field)<<3|wireBytes)
	return append(binary.AppendUvarint(m, uint64(len(data))), data...)
}

// A field is one decoded field: a number, or bytes if data is not nil.
type field struct {
	id     uint64
	number uint64
	data   message
}

// count is how many elements f holds of a repeated number, packed or not.
func (f field) count() (n int) {
	if f.data == nil {
		return 1
	}
	for _, b := range f.data {
		n += int(^b >> 7) // the last byte of each has its top bit clear
	}
	return n
}

var errEncoding = errors.New("it is cut short or not a protocol buffer")

// A decoder remembers its first error, after which it yields nothing.
type decoder struct{ err error }

func (d *decoder) fail(err error) {
	if d.err == nil {
		d.err = err
	}
}

func (d *decoder) varint(m *message) uint64 {
	value, n := binary.Uvarint(*m)
	if n <= 0 {
		d.fail(errEncoding)
		return 0
	}
	*m = (*m)[n:]
	return value
}

func (d *decoder) take(m *message, n uint64) (data message) {
	if n > uint64(len(*m)) {
		d.fail(errEncoding)
		return nil
	}
	data, *m = (*m)[:n], (*m)[n:]
	return data
}

func (d *decoder) fields(m message) iter.Seq[field] {
	return func(yield func(field) bool) {
		for len(m) > 0 && d.err == nil {
			key := d.varint(&m)
			f := field{id: key >> 3}
			switch key & 7 {
			case wireVarint:
				f.number = d.varint(&m)
			case wireBytes:
				f.data = d.take(&m, d.varint(&m))
			case wireFixed64:
				d.take(&m, 8)
			case wireFixed32:
				d.take(&m, 4)
			default:
				d.fail(errEncoding)
			}
			if d.err != nil || !yield(f) {
				return
			}
		}
	}
}

// numbers yields the elements that f holds of a repeated field, packed or not.
func (d *decoder) numbers(f field) iter.Seq[uint64] {
	return func(yield func(uint64) bool) {
		if f.data == nil {
			yield(f.number)
		}
		for len(f.data) > 0 {
			if value := d.varint(&f.data); d.err != nil || !yield(value) {
				return
			}
		}
	}
}
