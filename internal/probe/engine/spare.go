package engine

import (
	"cmp"
	"encoding/binary"
	"errors"
	"maps"
	"os"
	"slices"

	"github.com/fpstack/fpstack/internal/probe/isa"
	"github.com/fpstack/fpstack/internal/stub"
	"github.com/fpstack/fpstack/vmem"
)

// spare is the bytes between the end of an image's code and the end of its page.
// They can be executed, and nothing uses them. The first isa.Room are the scratch area.
type spare struct{ scratch, next, end uint64 }

func (s *space) findSpare(i image) {
	first, end, _ := i.Text()
	if header, word := i.Bytes(first), s.arch.WordSize; i.Path == "[vdso]" && len(header) >= 64 { // its section headers come last
		size, count := binary.LittleEndian.Uint16(header[34+3*word:]), binary.LittleEndian.Uint16(header[36+3*word:])
		end = max(end, first+s.arch.Word(header[24+2*word:])+uint64(size)*uint64(count))
	}
	page := uint64(os.Getpagesize())
	start := (i.bias + end + 3) &^ 3
	end = (i.bias + end + page - 1) &^ (page - 1)
	if code := stub.For(s.arch); code.Fits(start, end) {
		end -= code.Size()
	}
	if start+isa.Room <= end && s.permits(start, vmem.Exec) && !s.permits(start, vmem.Write) {
		s.spare[i] = spare{start, start + isa.Room, end}
	}
}

// findAllSpare is for a space in which nothing has been armed.
func (s *space) findAllSpare() {
	if len(s.spare) == 0 && s.process != nil {
		present, _ := s.remap()
		for _, i := range present {
			s.findSpare(i)
		}
	}
}

var errNoRoom = errors.New("no module has spare bytes after its code")

// spareNear returns the image nearest to addr that has a scratch area, and more spare bytes beyond it.
func (s *space) spareNear(addr, more uint64) (image, error) {
	distance := func(i image) uint64 {
		if i.holds(addr) {
			return 0
		}
		return max(addr, s.spare[i].scratch) - min(addr, s.spare[i].scratch)
	}
	roomy := slices.DeleteFunc(slices.Collect(maps.Keys(s.spare)), func(i image) bool { return s.spare[i].next+more > s.spare[i].end })
	if len(roomy) == 0 {
		return image{}, errNoRoom
	}
	return slices.MinFunc(roomy, func(a, b image) int { return cmp.Compare(distance(a), distance(b)) }), nil
}

// setScratch puts code in an image's scratch area, and returns its address.
func (s *space) setScratch(in image, code []byte) (uint64, error) {
	padded := make([]byte, isa.Room)
	copy(padded, code)
	return s.spare[in].scratch, s.write(s.spare[in].scratch, padded, in)
}
