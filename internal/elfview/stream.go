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
	releaseEvery  = 4 << 20
)

// A stream inflates a section from its start.
type stream struct {
	output io.Reader
	at     uint64 // how much it has given
	failed bool

	input *bytes.Reader
	held  []byte // the input from the last release on; nil if it is not mapped
}

func (s *stream) open(packed []byte, method elf.CompressionType, mapped bool) error {
	if mapped {
		s.held = packed
	}
	switch method {
	case elf.COMPRESS_ZLIB:
		// Past zlib's header is plain deflate. Its checksum is at an end that is seldom reached.
		s.input = bytes.NewReader(from(packed, 2))
		s.output = flate.NewReader(s.input)
		return nil
	case elf.COMPRESS_ZSTD:
		s.input = bytes.NewReader(packed)
		output, err := zstd.NewReader(s.input, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxZstdWindow))
		if err == nil {
			s.output = output
		}
		return err
	}
	return errors.New("unknown compression")
}

func (s *stream) Read(p []byte) (int, error) {
	n, err := s.output.Read(p)
	s.at += uint64(n)
	if used := len(s.held) - s.input.Len(); used > releaseEvery {
		release(s.held[:used])
		s.held = s.held[used:]
	}
	return n, err
}

func (s *stream) skipTo(offset uint64) error {
	_, err := io.CopyN(io.Discard, s, int64(offset-s.at))
	return err
}

// release drops the whole pages in part of a mapped file. They come back if they are read.
func release(data []byte) {
	page := uint64(os.Getpagesize())
	data = from(data, -uint64(uintptr(unsafe.Pointer(unsafe.SliceData(data))))%page)
	_ = unix.Madvise(data[:uint64(len(data))/page*page], unix.MADV_DONTNEED)
}
