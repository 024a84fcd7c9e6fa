package remote

import (
	"io"

	"github.com/fpstack/fpstack/regs"
	"github.com/fpstack/fpstack/vmem"
)

// A Copier is a Reader for the time when a thread is held. What is read through it is
// added to the thread's snapshot, and is valid as long as that. It allocates nothing.
type Copier struct {
	Reader
	Into   *vmem.Snapshot
	memory io.ReaderAt
}

// NewCopier returns a copier of memory. Set Into before each use.
func NewCopier(memory io.ReaderAt, arch *regs.Arch) *Copier {
	c := &Copier{memory: memory}
	c.Reader = Reader{arch, c}
	return c
}

func (c *Copier) fetch(addr uint64, size int, _ bool) []byte {
	if data := c.Into.Bytes(addr); len(data) >= size {
		return data[:size]
	}
	// Callers' frames mostly lie just below, and the rest of the page is sure to be mapped.
	before := int(addr % 4096)
	data := c.Into.Copy(c.memory, addr-uint64(before), before+size)
	return data[min(before, len(data)):]
}

// A Captured is a Reader of what was copied with a thread. What it returns is valid as long as that copy.
type Captured struct {
	Reader
	Frozen vmem.Frozen
	// Late is set when a read was not in the copy, and so shows a later moment.
	Late bool
	now  Reader
}

// NewCaptured returns a reader that falls back on now. Set Frozen before each use.
func NewCaptured(now Reader) *Captured {
	c := &Captured{now: now}
	c.Reader = Reader{now.arch, c}
	return c
}

func (c *Captured) fetch(addr uint64, size int, keep bool) []byte {
	if data := c.Frozen.Bytes(addr); len(data) >= size {
		return data[:size]
	}
	c.Late = true
	return c.now.source.fetch(addr, size, keep)
}
