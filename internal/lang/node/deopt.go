package node

import (
	"encoding/binary"

	"github.com/fpstack/fpstack/internal/lang"
)

// sourceOffset returns the offset in c at which to look a frame up. When V8 throws
// optimised code away, it points the return addresses into it at exits after its
// end, which have no position; each exit's record has the call that it stands for.
func (r *runtime) sourceOffset(c *code, frame *lang.Frame) int64 {
	// After the inlinings come the first exit's offset, the counts of eager and lazy exits, and the records.
	const exitSize, recordSize, recordPC = 4, 3, 2
	number := func(index int64) int64 {
		value, _ := r.heap.element(c.data, r.deopt.inlinings+index).smi()
		return value
	}
	exits, eager, lazy := number(1), number(2), number(3)
	past := int64(frame.PC-c.start) - exits
	if exits <= 0 || past < 0 || eager+lazy == 0 {
		return int64(frame.Address() - c.start)
	}
	exit := past / exitSize
	if exit < eager || exit >= eager+lazy {
		if past == 0 && !frame.Exact {
			return exits - 1
		}
		return noPosition
	}
	if c.kind == r.baselineKind+1 { // Maglev's records have the exit's own offset
		return r.maglevCall(c, frame.PC-c.start)
	}
	return number(4+exit*recordSize+recordPC) - 1
}

// maglevCall finds the call that an exit stands for, in the table of safepoints that follows the
// instructions. A row has the call's return offset, the exit's number and offset, and what is live.
func (r *runtime) maglevCall(c *code, exit uint64) int64 {
	const headerSize = 16
	header, ok := r.heap.read(c.start+c.size, headerSize)
	if !ok {
		return noPosition
	}
	count, format := binary.LittleEndian.Uint32(header[r.safepointCount:]), binary.LittleEndian.Uint32(header[r.safepointCount+4:])
	liveSize, offsetSize, numberSize := format>>1&7+1, format>>4&7, format>>7&7
	rowSize := 2*offsetSize + numberSize + liveSize
	rows, ok := r.heap.read(c.start+c.size+headerSize, int64(count)*int64(rowSize))
	offset := func(field []byte) uint64 {
		var padded [word]byte
		copy(padded[:], field[:offsetSize])
		return binary.LittleEndian.Uint64(padded[:])
	}
	for ; ok && format&1 != 0 && len(rows) > 0; rows = rows[rowSize:] {
		if offset(rows[offsetSize+numberSize:]) == exit+1 {
			return int64(offset(rows)) - 1
		}
	}
	return noPosition
}
