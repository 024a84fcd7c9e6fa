package node

import (
	"encoding/binary"
	"sort"
)

// A position is V8's SourcePosition: a flag for C++ sources, then a position in
// a script and the number of an inlined call. Each is stored plus one, so zero is unknown.
type position uint64

func (p position) external() bool  { return p&1 != 0 }
func (p position) script() int64   { return int64(p>>1&(1<<30-1)) - 1 }
func (p position) inlining() int64 { return int64(p>>31&(1<<16-1)) - 1 }

// A positionTable maps offsets in bytecode or in instructions to positions, in order of offset.
type positionTable []positionEntry

type positionEntry struct {
	offset   int64
	position position
}

// parsePositions reads pairs of variable-length differences, up to any damage. The result is not nil.
func parsePositions(data []byte, flagged bool) positionTable {
	table := positionTable{}
	entry := positionEntry{offset: -1}
	for {
		step, n := binary.Uvarint(data)
		if n <= 0 || step>>32 != 0 {
			return table
		}
		move, m := binary.Varint(data[n:])
		if m <= 0 {
			return table
		}
		data = data[n+m:]
		// The lowest bit says whether a statement starts here, and the next whether one may break here.
		step >>= 1
		if flagged {
			step >>= 1
		}
		entry.offset += int64(step)
		entry.position += position(move)
		if !entry.position.external() {
			table = append(table, entry)
		}
	}
}

func (t positionTable) at(offset int64) position {
	after := sort.Search(len(t), func(i int) bool { return t[i].offset > offset })
	if after == 0 {
		return 0
	}
	return t[after-1].position
}

// baselineOffset returns the offset of the bytecode whose instructions include
// those at offset. The table has the length of the prologue's instructions, then
// of each bytecode's; sizes is V8's own table of the bytecodes' lengths.
func baselineOffset(table, bytecode, sizes []byte, offset int64) int64 {
	const prefixes = 4 // Wide and ExtraWide, then the debugger's pair
	count := len(sizes) / 3
	current, next := -1, 0
	for end := uint64(0); ; {
		length, n := binary.Uvarint(table)
		if n <= 0 {
			return noPosition
		}
		table, end = table[n:], end+length
		if end > uint64(offset) {
			return int64(current)
		}
		current = next
		scale := 0
		if next < len(bytecode) && bytecode[next] < prefixes {
			scale = 1 + int(bytecode[next]&1)
			next++
		}
		if next >= len(bytecode) || int(bytecode[next]) >= count {
			return noPosition
		}
		next += int(sizes[scale*count+int(bytecode[next])])
	}
}
