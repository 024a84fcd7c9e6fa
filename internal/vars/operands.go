package vars

import "encoding/binary"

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

func (m *machine) unsigned() uint64 {
	value, _ := m.variableLength()
	return value
}

func (m *machine) signed() uint64 {
	value, bits := m.variableLength()
	unused := max(64-bits, 0)
	return uint64(int64(value<<unused) >> unused)
}

// variableLength takes a LEB128 number.
func (m *machine) variableLength() (value uint64, bits int) {
	for bits < 7*binary.MaxVarintLen64 {
		part := m.fixed(1)
		if value, bits = value|part&0x7f<<bits, bits+7; part < 0x80 {
			return value, bits
		}
	}
	m.fail(errDamaged)
	return 0, bits
}

// littleEndian decodes up to the first 8 bytes of data.
func littleEndian(data []byte) uint64 {
	var word [8]byte
	copy(word[:], data)
	return binary.LittleEndian.Uint64(word[:])
}
