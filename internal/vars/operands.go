package vars

import (
	"encoding/binary"

	"github.com/fpstack/fpstack/internal/leb128"
)

// block takes the next bytes of the expression, or as many as it has.
func (m *machine) block(size uint64) []byte {
	if size > uint64(len(m.code)) {
		m.fail(errDamaged)
		size = uint64(len(m.code))
	}
	data := m.code[:size:size]
	m.code = m.code[size:]
	return data
}

func (m *machine) fixed(size int) uint64 { return littleEndian(m.block(uint64(size))) }

func (m *machine) unsigned() uint64 { return operand(m, leb128.Unsigned) }

func (m *machine) signed() uint64 { return uint64(operand(m, leb128.Signed)) }

func operand[T any](m *machine, decode func([]byte) (T, int)) T {
	value, size := decode(m.code)
	if size == 0 {
		m.fail(errDamaged)
	}
	m.code = m.code[size:]
	return value
}

// littleEndian decodes up to the first 8 bytes of data.
func littleEndian(data []byte) uint64 {
	var word [8]byte
	copy(word[:], data)
	return binary.LittleEndian.Uint64(word[:])
}
