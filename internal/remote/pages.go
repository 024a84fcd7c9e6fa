package remote

import (
	"bytes"
	"io"

	"github.com/fpstack/fpstack/regs"
)

const (
	pageSize = 4096
	// maxPages bounds what [Pages] keeps: 128 MiB.
	maxPages = 1 << 15
)

// Pages is a Reader that keeps every page that it touches, for following pointers through
// many small objects. What it returns must not be changed. When it is full, it starts afresh.
type Pages struct {
	Reader
	memory io.ReaderAt
	pages  map[uint64][]byte // empty for one that cannot be read
	last   struct {          // most reads are of the same page as the one before
		base uint64
		page []byte
	}
	spare      []byte
	overflowed bool
}

// NewPages returns a reader that has read nothing yet.
func NewPages(memory io.ReaderAt, arch *regs.Arch) *Pages {
	p := &Pages{memory: memory, pages: map[uint64][]byte{}}
	p.Reader = Reader{arch, p}
	return p
}

// Forget makes the next read of the page at addr see it as it is then.
func (p *Pages) Forget(addr uint64) {
	delete(p.pages, addr&^(pageSize-1))
	p.last.page = nil
}

// Unchanged reads all the pages again, and reports whether they are as they were.
func (p *Pages) Unchanged() bool {
	now := make([]byte, pageSize)
	for addr, page := range p.pages {
		n, _ := p.memory.ReadAt(now, int64(addr)) // the count is the report
		if !bytes.Equal(now[:n], page) {
			return false
		}
	}
	return !p.overflowed
}

func (p *Pages) page(base uint64) []byte {
	if p.last.base != base || p.last.page == nil {
		p.last.base, p.last.page = base, p.find(base)
	}
	return p.last.page
}

func (p *Pages) find(base uint64) []byte {
	if page, known := p.pages[base]; known {
		return page
	}
	if len(p.pages) == maxPages {
		clear(p.pages)
		p.overflowed = true
	}
	if len(p.spare) == 0 {
		p.spare = make([]byte, min(len(p.pages)+1, 64)*pageSize)
	}
	n, _ := p.memory.ReadAt(p.spare[:pageSize], int64(base))
	p.pages[base], p.spare = p.spare[:n:n], p.spare[pageSize:]
	return p.pages[base]
}

func (p *Pages) fetch(addr uint64, size int, _ bool) []byte {
	if size > pageSize {
		return readAt(p.memory, addr, size)
	}
	at := int(addr % pageSize)
	page := p.page(addr - uint64(at))
	data := page[min(at, len(page)):min(at+size, len(page))]
	if len(data) == size || len(page) < pageSize {
		return data
	}
	next := p.page(addr + uint64(len(data)))
	return append(data, next[:min(size-len(data), len(next))]...) // data has no room, so this copies it
}
