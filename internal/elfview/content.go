package elfview

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"sync"

	"golang.org/x/sys/unix"
)

const (
	maxInflated = 4 << 30
	// Real debug sections stay under a ratio of 50, but for small ones. The higher is deflate's own limit.
	maxRatio, maxSmallRatio, small = 128, 1032, 64 << 20
	inflateStep                    = 2 << 10
)

// A Content is a section's bytes, inflated only as far as they have been asked for.
// It is safe for concurrent use. A nil Content is empty.
type Content struct {
	name   string
	size   uint64
	packed []byte // nil if the section is not compressed
	method elf.CompressionType
	mapped bool // the file is, so its pages can be given back

	mu     sync.Mutex
	ready  []byte
	buffer []byte // mapped, so that what is never inflated costs nothing
	front  stream // fills ready
	ahead  stream // skips ahead of front, and fills only ranges
	// ranges are the parts of buffer beyond ready that have been filled.
	ranges [][2]uint64
	err    error
}

// Plain returns the Content of bytes that are not compressed.
func Plain(data []byte) *Content { return &Content{size: uint64(len(data)), ready: data} }

// Content returns the content of a section, or nil.
func (f *File) Content(name string) *Content {
	if s := f.Section(name); s != nil {
		return f.contentOf(s)
	}
	return nil
}

// Contents returns the content of every section of a name.
func (f *File) Contents(name string) []*Content {
	var all []*Content
	if first := f.Section(name); first != nil {
		for i := range f.sections {
			if s := &f.sections[i]; bytes.Equal(s.name, first.name) && len(s.Raw) > 0 {
				all = append(all, f.contentOf(s))
			}
		}
	}
	return all
}

func (f *File) contentOf(s *Section) *Content {
	if s.content == nil {
		c := &Content{name: string(s.name)}
		switch w := f.WordSize(); {
		case s.Flags&elf.SHF_COMPRESSED != 0 && uint64(len(s.Raw)) > 3*w:
			c.method, c.size, c.packed = elf.CompressionType(le.Uint32(s.Raw)), f.word(s.Raw[w:]), s.Raw[3*w:]
		case bytes.HasPrefix(s.name, []byte(".zdebug_")) && len(s.Raw) > 12:
			c.method, c.size, c.packed = elf.COMPRESS_ZLIB, binary.BigEndian.Uint64(s.Raw[4:]), s.Raw[12:]
		default:
			c = Plain(s.Raw)
		}
		c.mapped, s.content = f.Mapped, c
	}
	return s.content
}

// Size is the length of the whole content.
func (c *Content) Size() uint64 {
	if c == nil {
		return 0
	}
	return c.size
}

// Compressed reports whether Prefix has work to do.
func (c *Content) Compressed() bool { return c != nil && c.packed != nil }

// Inflated is how much of the content can be had with no more work.
func (c *Content) Inflated() uint64 { return uint64(len(c.Prefix(0))) }

// All returns as much of the content as can be had.
func (c *Content) All() []byte { return c.Prefix(c.Size()) }

// Prefix returns at least the first n bytes, unless the content ends or is damaged before that.
func (c *Content) Prefix(n uint64) []byte {
	if c == nil {
		return nil
	}
	if c.packed == nil {
		return c.ready
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if have := uint64(len(c.ready)); have < min(n, c.size) && !c.front.failed {
		c.inflate(&c.front, have, min(min(n, c.size)+inflateStep, c.size))
		have = min(c.front.at, c.size)
		c.ready = c.buffer[:have:have]
	}
	return c.ready
}

// Range is Prefix(end) for a reader that looks at nothing before start, where there may be zeros.
func (c *Content) Range(start, end uint64) []byte {
	if data := c.filled(start, end); data != nil {
		return data
	}
	return c.Prefix(end)
}

func (c *Content) filled(start, end uint64) []byte {
	if !c.Compressed() {
		return nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, r := range c.ranges {
		if r[0] <= start && min(end, c.size) <= r[1] {
			return c.buffer[:r[1]:r[1]]
		}
	}
	return nil
}

// Seek readies a Range. If that is far ahead, what lies on the way to it is not
// kept. To read there later costs a second pass, so seek in rising order.
func (c *Content) Seek(start, end uint64) {
	const far, maxRanges = 1 << 20, 256
	if !c.Compressed() || start >= min(end, c.size) {
		return
	}
	if start < c.Inflated()+far {
		c.Prefix(end)
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	last := len(c.ranges) - 1
	end = min(min(end, c.size)+inflateStep, c.size)
	switch {
	case c.ahead.failed || end <= c.ahead.at:
	case last >= 0 && start <= c.ahead.at:
		c.inflate(&c.ahead, c.ahead.at, end)
		c.ranges[last][1] = c.ahead.at
	case last < maxRanges:
		c.inflate(&c.ahead, start, end)
		c.ranges = append(c.ranges, [2]uint64{start, c.ahead.at})
	}
}

// Release gives back the memory of a range that has been read through. It can still be read.
func (c *Content) Release(start, end uint64) {
	if c != nil && c.mapped && c.packed == nil && start < end {
		release(slice(c.ready, start, end-start))
	}
}

// inflate takes a stream to end, and keeps what it gives from start on.
func (c *Content) inflate(s *stream, start, end uint64) {
	var err error
	fault := Guard(func() {
		err = c.open(s)
		if err == nil {
			err = s.fill(c.buffer, start, end)
		}
	})
	err = errors.Join(err, fault)
	if err != nil {
		s.failed, c.err = true, fmt.Errorf("cannot inflate %s: %w", c.name, err)
	}
}

func (c *Content) open(s *stream) (err error) {
	if packed := uint64(len(c.packed)); c.size > min(maxInflated, maxSmallRatio*packed, max(small, maxRatio*packed)) {
		return fmt.Errorf("it claims %d bytes, which is over the limit", c.size)
	}
	if c.buffer == nil {
		c.buffer, err = unix.Mmap(-1, 0, int(c.size), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS|unix.MAP_NORESERVE)
	}
	if err == nil && s.reader == nil {
		err = s.open(c)
	}
	return err
}

// Damage returns the first failure to inflate a section so far.
func (f *File) Damage() error {
	for i := range f.sections {
		if c := f.sections[i].content; c != nil && c.err != nil {
			return c.err
		}
	}
	return nil
}

// Close frees the inflated sections.
func (f *File) Close() error {
	var err error
	for i := range f.sections {
		if c := f.sections[i].content; c != nil && c.buffer != nil {
			err = errors.Join(err, unix.Munmap(c.buffer))
			f.sections[i].content = nil
		}
	}
	return err
}
