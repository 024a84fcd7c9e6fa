package elfview

import (
	"bytes"
	"debug/elf"
	"errors"
	"io"
	"os"
	"unsafe"

	"github.com/klauspost/compress/flate"
	"github.com/klauspost/compress/zstd"
	"golang.org/x/sys/unix"
)

const (
	maxZstdWindow = 128 << 20
	releaseEvery  = 2 << 20
)

// A stream inflates a section from its start.
type stream struct {
	input  *bytes.Reader
	reader io.Reader
	at     uint64 // how much it has given
	failed bool

	mapped   []byte // the input, if it is part of a mapped file
	released int
}

func (s *stream) open(c *Content) (err error) {
	if c.mapped {
		s.mapped = c.packed
	}
	s.input = bytes.NewReader(c.packed)
	switch c.method {
	case elf.COMPRESS_ZLIB:
		// Past zlib's header is plain deflate. Its checksum is at an end that is seldom reached.
		s.input.Reset(from(c.packed, 2))
		s.reader = flate.NewReader(s.input)
	case elf.COMPRESS_ZSTD:
		s.reader, err = zstd.NewReader(s.input, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxZstdWindow))
	default:
		err = errors.New("unknown compression")
	}
	return err
}

// fill gives buffer the output from start to end.
func (s *stream) fill(buffer []byte, start, end uint64) (err error) {
	for s.at < end && err == nil {
		goal := min(end, s.at+releaseEvery)
		if s.at < start {
			var n int64
			n, err = io.CopyN(io.Discard, s.reader, int64(min(start, goal)-s.at))
			s.at += uint64(n)
		} else {
			var n int
			n, err = io.ReadFull(s.reader, buffer[s.at:goal])
			s.at += uint64(n)
		}
		if used := len(s.mapped) - s.input.Len(); used > s.released+releaseEvery {
			release(s.mapped[s.released:used])
			s.released = used
		}
	}
	return err
}

// release drops the whole pages in part of a mapped file. They come back if they are read.
func release(data []byte) {
	page := uint64(os.Getpagesize())
	data = from(data, -uint64(uintptr(unsafe.Pointer(unsafe.SliceData(data))))%page)
	_ = unix.Madvise(data[:uint64(len(data))/page*page], unix.MADV_DONTNEED)
}
