package golang

import (
	"bytes"
	"encoding/binary"
	"errors"
	"sort"

	"github.com/fpstack/fpstack/internal/lang"
	"github.com/fpstack/fpstack/internal/printable"
	"github.com/fpstack/fpstack/regs"
)

const (
	tableMagic = 0xfffffff1 // the format of Go 1.20 and later

	maxText    = 16 << 10 // bytes in a function's name or a file's path
	maxRuns    = 1 << 20  // entries in one table of values by pc
	maxInlined = 256      // calls inlined into one another
)

// Where things are in a function's record, which is the same on every architecture.
const (
	funcName        = 4
	funcArgsSize    = 8
	funcDeferReturn = 12
	funcSPTable     = 16
	funcFileTable   = 20
	funcLineTable   = 24
	funcTableCount  = 28
	funcUnit        = 32
	funcID          = 40
	funcFlags       = 41
	funcDataCount   = 43
	funcSize        = 44 // then come the offsets of its further tables, and of its data

	stackMapTable    = 1 // among the further tables
	inlineIndexTable = 2
	argMapsData      = 0 // among the data
	localMapsData    = 1
	inlineTreeData   = 3
	openDeferData    = 4
	wrappedData      = 7
	inlineEntrySize  = 16

	flagTop      = 1 << 0 // nothing called it
	flagWritesSP = 1 << 1 // it sets sp in a way that its table cannot express
)

var errBadTable = errors.New("its function table is damaged")

// A table reads pclntab, which the runtime needs for its own tracebacks and so
// no build strips. Code is addressed by its offset from the start of Go's text.
type table struct {
	quantum uint64 // the unit of a step in pc
	count   int    // of functions

	names, units, files, values []byte
	functions                   []byte // a sorted index of (entry, record offset), then the records
	data                        []byte // what the records' data offsets count from

	searching lang.Allowance
}

// parseTable reads the header at the start of raw.
func parseTable(arch *regs.Arch, raw, data []byte) (*table, error) {
	const words = 8
	if len(raw) < 8+words*arch.WordSize || u32(raw, 0) != tableMagic || int(raw[7]) != arch.WordSize || raw[6] == 0 {
		return nil, errBadTable
	}
	word := func(i int) uint64 { return arch.Word(raw[8+i*arch.WordSize:]) }
	t := &table{
		quantum: uint64(raw[6]), data: data,
		names: from(raw, word(3)), units: from(raw, word(4)), files: from(raw, word(5)),
		values: from(raw, word(6)), functions: from(raw, word(7)),
	}
	if word(0) == 0 || word(0) >= uint64(len(t.functions)/8) {
		return nil, errBadTable
	}
	t.count = int(word(0))
	return t, nil
}

// entry returns where function i starts; for i == count, where the last one ends.
func (t *table) entry(i int) uint64 { return uint64(u32(t.functions, uint64(i)*8)) }

func (t *table) record(i int) []byte {
	return from(t.functions, uint64(u32(t.functions, uint64(i)*8+4)))
}

// A function is one record of a table.
type function struct {
	*table
	start, end uint64
	record     []byte // at least funcSize bytes
}

// find returns the function at pc. It fails for C code that Go's linker placed,
// which has a record but no tables.
func (t *table) find(pc uint64) (function, bool) {
	i := sort.Search(t.count, func(i int) bool { return t.entry(i+1) > pc })
	if i == t.count || t.entry(i) > pc {
		return function{}, false
	}
	f := function{t, t.entry(i), t.entry(i + 1), t.record(i)}
	return f, f.isGo()
}

func (f function) isGo() bool { return len(f.record) >= funcSize && u32(f.record, funcSPTable) != 0 }

func (f function) name() string { return text(f.names, u32(f.record, funcName)) }

// frameSize returns how far sp has moved at pc since the function's entry.
func (f function) frameSize(pc uint64) (int32, bool) { return f.value(u32(f.record, funcSPTable), pc) }

// value looks pc up in a table of runs, each a change of value and a length, as varints.
func (f function) value(offset uint32, pc uint64) (int32, bool) {
	if offset == 0 {
		return 0, false
	}
	runs, value, end := from(f.values, uint64(offset)), int32(-1), f.start
	for i := range maxRuns {
		const stretch, runCost = 256, 4
		if i%stretch == stretch-1 && !f.searching.Afford(stretch*runCost) {
			break
		}
		change, n := binary.Varint(runs)
		if n <= 0 || change == 0 && i > 0 {
			break
		}
		length, m := binary.Uvarint(runs[n:])
		if m <= 0 {
			break
		}
		runs, value, end = runs[n+m:], value+int32(change), end+length*f.quantum
		if pc < end {
			return value, true
		}
	}
	return 0, false
}

// A call is a function at a line.
type call struct {
	function, file string
	line           int
	id             byte // nonzero for a function that the runtime treats specially
}

// calls returns what is active at pc, innermost first: all but the last are inlined.
func (f function) calls(pc uint64) []call {
	var calls []call
	indexes, tree := f.inlining()
	for {
		index, ok := f.value(indexes, pc)
		if !ok && indexes != 0 { // the line at pc may be that of a call which we cannot name
			return append(calls, call{function: f.name(), id: f.record[funcID]})
		}
		entry := from(tree, uint64(index)*inlineEntrySize)
		if !ok || index < 0 || len(entry) < inlineEntrySize {
			break
		}
		if len(calls) == maxInlined { // pc is still within them, so the function's own line is unknown
			return append(calls, call{function: printable.Ellipsis}, call{function: f.name(), id: f.record[funcID]})
		}
		calls = append(calls, f.callAt(pc, text(f.names, u32(entry, 4)), entry[0]))
		// The entry names an instruction whose position is that of the call.
		pc = f.start + uint64(u32(entry, 8))
	}
	return append(calls, f.callAt(pc, f.name(), f.record[funcID]))
}

// inlining returns the table of indexes into the tree of inlined calls, and that tree.
func (f function) inlining() (indexes uint32, tree []byte) {
	if u32(f.record, funcTableCount) <= inlineIndexTable || f.record[funcDataCount] <= inlineTreeData {
		return 0, nil
	}
	return u32(f.record, funcSize+4*inlineIndexTable), f.funcData(inlineTreeData)
}

// funcData returns one of the function's data and all that follows it; nothing if it has none.
func (f function) funcData(index byte) []byte {
	if f.record[funcDataCount] <= index {
		return nil
	}
	tables := uint64(u32(f.record, funcTableCount))
	return from(f.data, uint64(u32(f.record, funcSize+4*(tables+uint64(index)))))
}

func (f function) callAt(pc uint64, name string, id byte) call {
	c := call{function: name, id: id}
	file, hasFile := f.value(u32(f.record, funcFileTable), pc)
	line, hasLine := f.value(u32(f.record, funcLineTable), pc)
	if hasFile && hasLine && file >= 0 && line >= 0 {
		slot := uint64(u32(f.record, funcUnit)) + uint64(file)
		c.file, c.line = text(f.files, u32(f.units, 4*slot)), int(line)
	}
	return c
}

// from returns b[offset:], or nothing if that is out of range.
func from(b []byte, offset uint64) []byte {
	return b[min(offset, uint64(len(b))):]
}

// u32 returns the number at offset. Out of range it is all ones, the table's own mark for "none".
func u32(b []byte, offset uint64) uint32 {
	b = from(b, offset)
	if len(b) >= 4 {
		return binary.LittleEndian.Uint32(b)
	}
	return ^uint32(0)
}

// text returns the NUL-terminated string at offset.
func text(b []byte, offset uint32) string {
	b = from(b, uint64(offset))
	b, _, _ = bytes.Cut(b[:min(len(b), maxText+1)], []byte{0})
	return printable.Cut(string(b), maxText)
}
