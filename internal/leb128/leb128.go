// Package leb128 decodes the variable-length numbers of DWARF and call frame information.
package leb128

// maxBytes is twice what 64 bits need, since a linker may pad a number.
const maxBytes = 20

// Unsigned returns the number that starts data, and its size: zero if it is cut short or too long.
func Unsigned(data []byte) (value uint64, size int) {
	for i, b := range data[:min(len(data), maxBytes)] {
		value |= uint64(b&0x7f) << (7 * i)
		if b < 0x80 {
			return value, i + 1
		}
	}
	return 0, 0
}

// Signed is Unsigned for a number with a sign.
func Signed(data []byte) (value int64, size int) {
	bits, size := Unsigned(data)
	unused := max(64-7*size, 0)
	return int64(bits<<unused) >> unused, size
}
