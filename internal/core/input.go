package core

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/klauspost/compress/zstd"
	"golang.org/x/sys/unix"
)

const (
	maxInflated = 64 << 30
	maxWindow   = 128 << 20 // zstd's own default limit, which covers --long and --ultra
	blockSize   = 64 << 10
)

// An input is the bytes of a core, mapped.
type input struct {
	data    []byte
	stopped error // why only a part could be unpacked
}

func (in *input) release() error {
	data := in.data
	in.data = nil
	if data == nil {
		return nil
	}
	return unix.Munmap(data)
}

// load maps a core. One that is compressed or piped is first unpacked, up to limit bytes.
func load(path string, limit int64) (*input, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	raw := bufio.NewReaderSize(file, blockSize)
	magic, err := raw.Peek(4)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	var stream io.Reader = raw
	switch {
	case bytes.HasPrefix(magic, []byte("\x1f\x8b")):
		stream, err = gzip.NewReader(raw)
	case string(magic) == "\x28\xb5\x2f\xfd", string(magic) == "\x50\x2a\x4d\x18": // pzstd starts with a skippable frame
		var decoder *zstd.Decoder
		decoder, err = zstd.NewReader(raw, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxWindow))
		if err == nil {
			defer decoder.Close()
		}
		stream = decoder
	case string(magic) == "\xfd7zX":
		err = errors.New("xz is not supported; pipe it in: xz -dc FILE | fpstack dump /dev/stdin")
	case string(magic) == "\x04\x22\x4d\x18":
		err = errors.New("lz4 is not supported; pipe it in: lz4 -dc FILE | fpstack dump /dev/stdin")
	case info.Mode().IsRegular():
		return mapFile(file, info.Size())
	default: // a pipe, which may be empty
		err = nil
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return unpack(stream, limit)
}

func mapFile(file *os.File, size int64) (*input, error) {
	if size == 0 {
		return &input{}, nil
	}
	data, err := unix.Mmap(int(file.Fd()), 0, int(size), unix.PROT_READ, unix.MAP_SHARED)
	if err != nil {
		return nil, fmt.Errorf("mapping %s: %w", file.Name(), err)
	}
	return &input{data: data}, nil
}

// unpack copies a stream to a file that only we can read, and that has lost its
// name before it holds anything: nothing stays behind, however we end.
func unpack(stream io.Reader, limit int64) (*input, error) {
	file, err := os.CreateTemp("", "fpstack-core")
	if err != nil {
		return nil, fmt.Errorf("no place to unpack the core; set TMPDIR: %w", err)
	}
	defer file.Close()
	if err := os.Remove(file.Name()); err != nil {
		return nil, err
	}
	room := limit
	var fs unix.Statfs_t
	if unix.Fstatfs(int(file.Fd()), &fs) == nil && fs.Blocks != 0 {
		room = int64(fs.Bavail) * fs.Bsize / 2 // others need the disk too
	}
	size, stopped := copySparse(file, stream, limit, room)
	if err := file.Truncate(size); err != nil {
		return nil, fmt.Errorf("unpacking the core: %w", err)
	}
	in, err := mapFile(file, size)
	if err == nil {
		in.stopped = stopped
	}
	return in, err
}

// copySparse copies at most limit bytes, of which at most room are stored:
// blocks of zeros, which most of a core is, become holes.
func copySparse(file *os.File, stream io.Reader, limit, room int64) (size int64, stopped error) {
	block, zeros := make([]byte, blockSize), make([]byte, blockSize)
	for {
		n, err := fill(block, stream)
		if size+int64(n) > limit {
			return size, fmt.Errorf("unpacking stopped at the limit of %d MiB; decompress the core first", limit>>20)
		}
		if !bytes.Equal(block[:n], zeros[:n]) {
			room -= int64(n)
			if room < 0 {
				return size, fmt.Errorf("unpacking stopped at half the free space of %s; set TMPDIR to a larger place", os.TempDir())
			}
			if _, err := file.WriteAt(block[:n], size); err != nil {
				return size, fmt.Errorf("unpacking stopped; set TMPDIR to a larger place: %w", err)
			}
		}
		isCore := size > 0 || bytes.HasPrefix(block[:n], []byte(elf.ELFMAG))
		size += int64(n)
		switch {
		case errors.Is(err, io.EOF), err == nil && !isCore:
			return size, nil
		case errors.Is(err, zstd.ErrWindowSizeExceeded), errors.Is(err, zstd.ErrDecoderSizeExceeded):
			return size, fmt.Errorf("its zstd window is over the limit of %d MiB; decompress the core first", maxWindow>>20)
		case errors.Is(err, io.ErrUnexpectedEOF):
			return size, errors.New("the compressed data is cut short")
		case err != nil:
			return size, fmt.Errorf("the compressed data is damaged, so what it gave may be wrong: %w", err)
		}
	}
}

// fill is io.ReadFull, but keeps a stream's proper end apart from its being cut short.
func fill(block []byte, stream io.Reader) (n int, err error) {
	for n < len(block) && err == nil {
		var more int
		more, err = stream.Read(block[n:])
		n += more
	}
	return n, err
}
