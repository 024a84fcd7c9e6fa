package symbols

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"slices"

	"github.com/ulikunitz/xz/lzma"

	"github.com/fpstack/fpstack/internal/elfview"
)

const maxMiniDebugInfo = 64 << 20

var errDamagedXZ = errors.New("it is not sound xz data")

// miniDebugInfo returns the symbols that .gnu_debugdata holds, or nil.
func (m *Module) miniDebugInfo() *elfview.Table {
	s := m.elf.Section(".gnu_debugdata")
	if s == nil {
		return nil
	}
	var f *elfview.File
	data, err := unpackXZ(s.Raw)
	if err == nil {
		f, err = elfview.Parse(data)
	}
	if err != nil {
		m.warn("the symbols in .gnu_debugdata are not used: %v", err)
		return nil
	}
	return f.Symtab()
}

// unpackXZ reads the blocks of one stream, and verifies no checksum. The xz package would
// set aside for each block the dictionary that it asks for, however little the block holds.
func unpackXZ(packed []byte) (data []byte, err error) {
	const magic, streamHeader = "\xfd7zXZ\x00", 12
	if !bytes.HasPrefix(packed, []byte(magic)) || len(packed) < streamHeader {
		return nil, errDamagedXZ
	}
	checkSize := 0
	if kind := packed[7] & 15; kind != 0 {
		checkSize = 4 << ((kind - 1) / 3)
	}
	for at := streamHeader; at < len(packed); {
		if packed[at] == 0 { // the index, which follows the last block
			return data, nil
		}
		at += 4 * (int(packed[at]) + 1) // the block's header
		length, size := measureChunks(packed[min(at, len(packed)):])
		if length == 0 {
			break
		}
		if size > maxMiniDebugInfo-len(data) {
			return nil, errors.New("it is over the limit of 64 MiB")
		}
		block, err := lzma.Reader2Config{DictCap: max(size, lzma.MinDictCap)}.NewReader2(bytes.NewReader(packed[at:][:length]))
		if err != nil {
			return nil, err
		}
		data = slices.Grow(data, size)[:len(data)+size]
		if _, err := io.ReadFull(block, data[len(data)-size:]); err != nil {
			return nil, err
		}
		at += (length+3)&^3 + checkSize
	}
	return nil, errDamagedXZ
}

// measureChunks returns the length of the LZMA2 data that starts a block, and its size
// when unpacked. The length is zero if it does not end.
func measureChunks(block []byte) (length, size int) {
	const compressed, withProperties, longestHeader = 0x80, 0xc0, 6
	for length < len(block) {
		var header [longestHeader]byte
		copy(header[:], block[length:])
		control, holds := header[0], int(binary.BigEndian.Uint16(header[1:]))+1
		switch {
		case control == 0:
			return length + 1, size
		case control < compressed:
			length, size = length+3+holds, size+holds
		default:
			length, size = length+5+int(binary.BigEndian.Uint16(header[3:]))+1, size+int(control&0x1f)<<16+holds
			if control >= withProperties {
				length++
			}
		}
	}
	return 0, 0
}
