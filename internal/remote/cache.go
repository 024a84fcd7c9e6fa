package remote

import (
	"bytes"
	"io"

	"github.com/fpstack/fpstack/regs"
)

// LineSize is how much a [Cache] reads at once.
const LineSize = 512

// A Cache is a Reader that keeps what it has read until Expire. Neighbouring
// fields and recursive calls ask for the same memory again and again.
type Cache struct {
	Reader
	memory io.ReaderAt
	epoch  uint64
	room   *cacheRoom // made on first use
}

type cacheRoom struct {
	lines   [128]line
	scratch [MaxView]byte // for a read that spans lines
}

type line struct {
	addr, epoch uint64
	size        int
	data        [LineSize]byte
}

// NewCache returns an empty cache of memory.
func NewCache(memory io.ReaderAt, arch *regs.Arch) *Cache {
	c := &Cache{memory: memory, epoch: 1}
	c.Reader = Reader{arch, c}
	return c
}

// Expire makes the next reads see memory as it is then.
func (c *Cache) Expire() { c.epoch++ }

func (c *Cache) fetch(addr uint64, size int, keep bool) []byte {
	base, at := addr&^(LineSize-1), int(addr%LineSize)
	spans := at+size > LineSize
	if spans && (keep || size > MaxView) {
		return readAt(c.memory, addr, size)
	}
	if c.room == nil {
		c.room = new(cacheRoom)
	}
	if spans {
		n, _ := c.memory.ReadAt(c.room.scratch[:size], int64(addr)) // the count is the report
		return c.room.scratch[:n]
	}
	l := &c.room.lines[(base/LineSize^base>>18)%uint64(len(c.room.lines))]
	if l.addr != base || l.epoch != c.epoch {
		l.addr, l.epoch = base, c.epoch
		l.size, _ = c.memory.ReadAt(l.data[:], int64(base)) // the count is the report
	}
	data := l.data[min(at, l.size):min(at+size, l.size)]
	if keep {
		return bytes.Clone(data)
	}
	return data
}
