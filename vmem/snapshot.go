package vmem

import "io"

// Frozen is memory that no longer changes: a [Snapshot], or a core file.
type Frozen interface {
	// Bytes returns what is held from addr on, up to a gap; nil if addr is not held.
	Bytes(addr uint64) []byte
}

// maxWindows bounds the separate ranges of one snapshot.
const maxWindows = 64

// A Snapshot is ranges of memory that were copied at one moment. Its room is
// reserved beforehand, so that filling it while a thread waits allocates nothing.
type Snapshot struct {
	room    []byte
	used    int
	wanted  int // bytes asked for since the last Reset, whether or not they fitted
	count   int
	windows [maxWindows]window
}

type window struct {
	addr uint64
	data []byte
}

// Reset empties the snapshot and makes room for at least size bytes, and for
// as many as were asked of it last time.
func (s *Snapshot) Reset(size int) {
	const mostSpare = 1 << 20
	size = max(size, s.wanted)
	if size > len(s.room) {
		s.room = make([]byte, size+min(size/4, mostSpare))
		// Touch the pages now, so that the copy does not fault on them.
		for i := 0; i < len(s.room); i += 4096 {
			s.room[i] = 1
		}
	}
	s.used, s.wanted, s.count = 0, 0, 0
}

// Copy adds up to size bytes at addr, and returns those that it got. They are
// fewer where memory ends or the room runs out, and none once it holds 64 ranges.
func (s *Snapshot) Copy(memory io.ReaderAt, addr uint64, size int) []byte {
	if size <= 0 || s.count == maxWindows {
		return nil
	}
	s.wanted += size
	data := s.room[s.used:][:min(size, len(s.room)-s.used)]
	n, _ := memory.ReadAt(data, int64(addr)) // a short copy is the report
	if n == 0 {
		return nil
	}
	s.windows[s.count] = window{addr, data[:n:n]}
	s.count++
	s.used += n
	return data[:n:n]
}

// Overflowed reports whether more was asked of the snapshot than it has room for. After a Reset it will have.
func (s *Snapshot) Overflowed() bool { return s.wanted > len(s.room) }

// Bytes implements [Frozen]. Of ranges that overlap, it takes the one that reaches furthest.
func (s *Snapshot) Bytes(addr uint64) []byte {
	var best []byte
	for _, w := range s.windows[:s.count] {
		if at := addr - w.addr; at < uint64(len(w.data)) && len(w.data)-int(at) > len(best) {
			best = w.data[at:]
		}
	}
	return best
}
