package vars

import (
	"errors"
	"io"
	"math"
	"strings"

	"github.com/fpstack/fpstack/vmem"
)

// Why a value is missing. The words are shown to the user.
var (
	errOptimisedOut = errors.New("optimised out")
	errNotSaved     = errors.New("optimised out: its register was not saved")
	errNotCaptured  = errors.New("its register was not captured")
	errNoFrame      = errors.New("the frame's address is unknown")
	errFrameUnready = errors.New("the frame is being set up or taken down")
	errMoved        = errors.New("the stack pointer is not where its DWARF assumes")
	errUndeclared   = errors.New("not yet declared")
	errUnreadable   = errors.New("unreadable memory")
	errThreadLocal  = errors.New("thread-local")
	errIncomplete   = errors.New("its type is not described here")
	errUnsupported  = errors.New("unsupported DWARF")
	errDamaged      = errors.New("damaged DWARF")
	errLimit        = errors.New("too complex")
)

const unbounded = math.MaxUint64

// A location is where the bytes of a value are, in order.
type location []piece

// A piece is size bytes that are missing, or else are data, or else are at addr.
type piece struct {
	size    uint64
	missing error
	data    []byte
	addr    uint64
}

func nowhere(why error) location { return location{{size: unbounded, missing: why}} }

func inMemory(addr uint64) location { return location{{size: unbounded, addr: addr}} }

// address returns where in memory the byte at an offset is; zero if it is elsewhere.
func (where location) address(offset uint64) uint64 {
	for _, p := range where {
		switch {
		case offset >= p.size:
			offset -= p.size
		case p.data == nil && p.missing == nil:
			return p.addr + offset
		default:
			return 0
		}
	}
	return 0
}

// read returns size bytes from an offset, or why any of them is missing.
func (where location) read(from *memory, offset, size uint64) ([]byte, error) {
	var out []byte
	for _, p := range where {
		if size == 0 {
			break
		}
		if offset >= p.size {
			offset -= p.size
			continue
		}
		n := min(size, p.size-offset)
		switch {
		case p.missing != nil:
			return nil, p.missing
		case p.data == nil:
			data, err := from.read(p.addr+offset, n)
			if err != nil {
				return nil, err
			}
			out = append(out, data...)
		case offset > uint64(len(p.data)) || n > uint64(len(p.data))-offset:
			return nil, errOptimisedOut
		default:
			out = append(out, p.data[offset:offset+n]...)
		}
		offset, size = 0, size-n
	}
	if size > 0 {
		return nil, errOptimisedOut
	}
	return out, nil
}

// memory is the target's, as one thread's variables may be read from it.
type memory struct {
	stack vmem.Frozen
	rest  io.ReaderAt
	// The thread may have moved on, so these addresses come from the copy of its stack or not at all.
	stackStart, stackEnd uint64
	mapped               vmem.Map
}

func (m *memory) read(addr, size uint64) ([]byte, error) {
	if data := m.upTo(addr, size); uint64(len(data)) == size {
		return data, nil
	}
	return nil, errUnreadable
}

// upTo returns as many as can be read of size bytes.
func (m *memory) upTo(addr, size uint64) []byte {
	held := m.stack.Bytes(addr)
	if uint64(len(held)) >= size {
		return held[:size]
	}
	// A wild pointer must not reach the kernel: a read below the main stack grows it, and one of a device can act on it.
	mapping := m.mapped.Find(addr)
	if mapping == nil || mapping.Perm&vmem.Read == 0 || isDevice(mapping) || m.stackStart <= addr && addr < m.stackEnd {
		return held
	}
	data := make([]byte, min(size, mapping.End-addr))
	n, _ := m.rest.ReadAt(data, int64(addr)) // a short read is the report
	data = data[:n:n]
	if addr+uint64(n) == mapping.End && uint64(n) < size {
		return append(data, m.upTo(mapping.End, size-uint64(n))...)
	}
	return data
}

func isDevice(m *vmem.Mapping) bool {
	return strings.HasPrefix(m.Path, "/dev/") && !strings.HasPrefix(m.Path, "/dev/shm/") && m.Path != "/dev/zero"
}
