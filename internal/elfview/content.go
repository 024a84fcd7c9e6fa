package elfview

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/klauspost/compress/zlib"
	"github.com/klauspost/compress/zstd"
	"golang.org/x/sys/unix"
)

const (
	maxInflated = 4 << 30
	// maxRatio is deflate's own limit. Real debug sections stay under 50.
	maxRatio    = 1032
	inflateStep = 32 << 10
)

// A Content is a section's bytes, inflated only as far as they have been asked for.
// It is safe for concurrent use. A nil Content is empty.
type Content struct {
	name   string
	size   uint64
	packed []byte // nil if the section is not compressed
	method elf.CompressionType

	mu     sync.Mutex
	ready  []byte
	buffer []byte // mapped, so that what is never inflated costs nothing
	stream io.Reader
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
		s.content = c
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
	if n = min(n, c.size); uint64(len(c.ready)) < n && c.err == nil {
		var err error
		fault := Guard(func() { err = c.inflate(min(n+inflateStep, c.size)) })
		if err = errors.Join(err, fault); err != nil {
			c.err = fmt.Errorf("cannot inflate %s: %w", c.name, err)
		}
	}
	return c.ready
}

func (c *Content) inflate(n uint64) error {
	if c.stream == nil {
		if err := c.start(); err != nil {
			return err
		}
	}
	got, err := io.ReadFull(c.stream, c.buffer[len(c.ready):n])
	c.ready = c.buffer[: len(c.ready)+got : len(c.ready)+got]
	return err
}

func (c *Content) start() (err error) {
	if c.size > min(maxInflated, maxRatio*uint64(len(c.packed))) {
		return fmt.Errorf("it claims %d bytes, which is over the limit", c.size)
	}
	c.buffer, err = unix.Mmap(-1, 0, int(c.size), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS|unix.MAP_NORESERVE)
	if err != nil {
		return err
	}
	switch c.method {
	case elf.COMPRESS_ZLIB:
		c.stream, err = zlib.NewReader(bytes.NewReader(c.packed))
	case elf.COMPRESS_ZSTD:
		c.stream, err = zstd.NewReader(bytes.NewReader(c.packed), zstd.WithDecoderConcurrency(1))
	default:
		err = errors.New("unknown compression")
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
