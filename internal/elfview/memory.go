package elfview

import (
	"io"
	"slices"
)

// maxCopied bounds what is copied from a process for one file.
const maxCopied = 1 << 30

// memory stands in for a file that cannot be opened.
type memory struct {
	source   io.ReaderAt
	bias     uint64
	segments map[int][]byte
	copied   uint64
}

// FromMemory reads the headers of the file whose first byte is mapped at base.
// Each segment is copied when it is first needed. There are no sections.
func FromMemory(source io.ReaderAt, base uint64) (*File, error) {
	m := &memory{source: source, bias: base, segments: map[int][]byte{}}
	f, err := newFile(m.read)
	if err != nil {
		return nil, err
	}
	if len(f.Loads) == 0 {
		return nil, ErrNotELF
	}
	m.bias -= f.Loads[0].Vaddr - f.Loads[0].Offset
	f.memory = m
	return f, nil
}

// read grows its buffer as data arrives, since size is only a claim.
func (m *memory) read(vaddr, size uint64) []byte {
	var data []byte
	for have := uint64(0); have < size; have = uint64(len(data)) {
		step := min(size-have, max(have, 1<<20))
		data = slices.Grow(data, int(step))
		n, _ := m.source.ReadAt(data[have:have+step], int64(m.bias+vaddr+have))
		data = data[:have+uint64(max(n, 0))]
		if uint64(n) != step {
			break
		}
	}
	return data
}

func (m *memory) segment(index int, s Segment) []byte {
	data, done := m.segments[index]
	if !done {
		m.segments[index] = nil // a core's memory falls back on this very file
		data = m.read(s.Vaddr, min(s.FileSize, maxCopied-m.copied))
		m.segments[index] = data
		m.copied += uint64(len(data))
	}
	return data
}
