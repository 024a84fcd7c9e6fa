package report

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
)

// maxInput limits a saved profile's size, before and after inflating.
const maxInput = 512 << 20

var errTooLarge = fmt.Errorf("it holds more than %d MiB, the limit for a profile", maxInput>>20)

// readInflated returns all of an input, without its gzip if it has one.
func readInflated(r io.Reader) ([]byte, error) {
	data, err := readAll(r)
	if err != nil || !bytes.HasPrefix(data, []byte("\x1f\x8b")) {
		return data, err
	}
	// The first pass only measures, so that refusing a small file that inflates without end takes no memory.
	size, err := inflate(io.Discard, data)
	if err != nil {
		return nil, fmt.Errorf("its gzip data is damaged or cut short: %w", err)
	}
	if size > maxInput {
		return nil, errTooLarge
	}
	inflated := bytes.NewBuffer(make([]byte, 0, size+bytes.MinRead))
	_, err = inflate(inflated, data)
	return inflated.Bytes(), err
}

func inflate(to io.Writer, data []byte) (int64, error) {
	r, err := gzip.NewReader(bytes.NewReader(data))
	if err != nil {
		return 0, err
	}
	return io.Copy(to, io.LimitReader(r, maxInput+1))
}

// readAll joins the pieces of a stream only once they are known to fit. A file gives its size, and is one piece.
func readAll(r io.Reader) ([]byte, error) {
	size := int64(512)
	if file, ok := r.(*os.File); ok {
		if info, err := file.Stat(); err == nil && info.Mode().IsRegular() {
			size += info.Size()
			if info.Size() > maxInput {
				return nil, errTooLarge
			}
		}
	}
	var pieces [][]byte
	for total := 0; total <= maxInput; size = min(2*size, 4<<20) {
		piece := make([]byte, size)
		n, err := io.ReadFull(r, piece)
		pieces, total = append(pieces, piece[:n]), total+n
		switch {
		case err == nil || total > maxInput:
		case !errors.Is(err, io.EOF) && !errors.Is(err, io.ErrUnexpectedEOF):
			return nil, err
		case len(pieces) == 1:
			return pieces[0], nil
		default:
			return slices.Concat(pieces...), nil
		}
	}
	return nil, errTooLarge
}
