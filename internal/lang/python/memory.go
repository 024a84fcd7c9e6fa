package python

import (
	"encoding/binary"
	"io"

	"github.com/fpstack/fpstack/vmem"
)

func word(data []byte, offset uint64) uint64 { return binary.LittleEndian.Uint64(data[offset:]) }

func word32(data []byte, offset uint64) uint32 { return binary.LittleEndian.Uint32(data[offset:]) }

// A source gives size bytes of the target, which are valid until its next call, or nil.
type source interface {
	bytes(addr, size uint64) []byte
}

func pointerAt(s source, addr uint64) (uint64, bool) {
	data := s.bytes(addr, 8)
	if data == nil {
		return 0, false
	}
	return word(data, 0), true
}

// current is the target's memory as it is now.
type current struct {
	memory io.ReaderAt
	buffer []byte
}

func (c *current) bytes(addr, size uint64) []byte {
	if int64(addr+size) < 0 || int64(addr) < 0 {
		return nil
	}
	if size >= uint64(len(c.buffer)) {
		c.buffer = make([]byte, size+512)
	}
	if n, _ := c.memory.ReadAt(c.buffer[:size], int64(addr)); uint64(n) < size {
		return nil
	}
	return c.buffer[:size]
}

// copying adds to a held thread's snapshot whatever is read through it.
type copying struct {
	memory io.ReaderAt
	into   *vmem.Snapshot
}

func (c *copying) bytes(addr, size uint64) []byte {
	if data := c.into.Bytes(addr); uint64(len(data)) >= size {
		return data[:size]
	}
	// Callers' frames mostly lie just below, and the rest of the page is sure to be mapped.
	before := addr % 4096
	if data := c.into.Copy(c.memory, addr-before, int(before+size)); uint64(len(data)) == before+size {
		return data[before:]
	}
	return nil
}

// captured reads what was copied with a thread, and failing that, current memory.
type captured struct {
	frozen vmem.Frozen
	now    *current
}

func (c *captured) bytes(addr, size uint64) []byte {
	if data := c.frozen.Bytes(addr); uint64(len(data)) >= size {
		return data[:size]
	}
	return c.now.bytes(addr, size)
}
