package elfview

import (
	"bytes"
	"debug/elf"
	"errors"
	"io"
	"os"
	"unsafe"

	"github.com/klauspost/compress/zstd"
	"golang.org/x/sys/unix"

	"github.com/fpstack/fpstack/internal/inflate"
)

const (
	maxZstdWindow = 128 << 20
	releaseEvery  = 2 << 20
)

// A stream inflates a section from its start.
type stream struct {
	// Deflate whose output is all kept needs no window but that output. The rest goes through a reader.
	inPlace  *inflate.Decoder
	reader   io.Reader
	consumed func() int

	at     uint64 // how much it has given
	failed bool

	held     []byte // the input, if it is mapped
	released int
}

func (s *stream) open(c *Content, keepsAll bool) error {
	if c.mapped {
		s.held = c.packed
	}
	// Past zlib's header is plain deflate. Its checksum is at an end that is seldom reached.
	switch deflated := from(c.packed, 2); {
	case c.method == elf.COMPRESS_ZLIB && keepsAll:
		s.inPlace = inflate.New(deflated)
		s.consumed = s.inPlace.Consumed
	case c.method == elf.COMPRESS_ZLIB:
		reader := inflate.NewReader(deflated)
		s.reader, s.consumed = reader, reader.Consumed
	case c.method == elf.COMPRESS_ZSTD:
		input := bytes.NewReader(c.packed)
		reader, err := zstd.NewReader(input, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxZstdWindow))
		if err != nil {
			return err
		}
		s.reader, s.consumed = reader, func() int { return len(c.packed) - input.Len() }
	default:
		return errors.New("unknown compression")
	}
	return nil
}

// fill gives buffer the output from start to at least end. Beyond that it needs room for inflate.Slack.
func (s *stream) fill(buffer []byte, start, end uint64) (err error) {
	for s.at < end && err == nil {
		goal := min(end, s.at+releaseEvery)
		switch {
		case s.inPlace != nil:
			var filled []byte
			filled, err = s.inPlace.Extend(buffer[:s.at], int(goal))
			s.at = uint64(len(filled))
		case s.at < start:
			var n int64
			n, err = io.CopyN(io.Discard, s.reader, int64(min(start, goal)-s.at))
			s.at += uint64(n)
		default:
			var n int
			n, err = io.ReadFull(s.reader, buffer[s.at:goal])
			s.at += uint64(n)
		}
		if used := s.consumed(); s.held != nil && used > s.released+releaseEvery {
			release(s.held[s.released:used])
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
