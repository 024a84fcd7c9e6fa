package ruby

import (
	"math/bits"

	"github.com/fpstack/fpstack/internal/lang"
	"github.com/fpstack/fpstack/internal/remote"
)

const (
	maxLineTable = 4 << 20
	// maxLineBytes bounds all the tables that are kept.
	maxLineBytes = 64 << 20
)

// An iseq is what we know of one instruction sequence.
type iseq struct {
	proof
	iseqFields
	label, file string
	firstLine   int
	// lines has an entry for each instruction at which the line may change, and index says which holds where.
	lines, index remote.Struct
	sites        lang.Cache[lineKey, *lang.Site]
}

// iseqFields never change while an iseq lives, unless the heap is compacted.
type iseqFields struct {
	body, encoded, size           uint64
	path, labelValue, lineValue   uint64
	linesAddr, entries, indexAddr uint64
}

// iseqAt returns the iseq at addr, or nil.
func (n *namer) iseqAt(addr uint64) *iseq {
	code := n.iseqs[addr]
	if code != nil && n.current(&code.proof) {
		return code
	}
	object, ok := n.object(addr, tIMemo)
	if !ok || object.Word(0)&imemoMask != imemoIseq {
		return nil
	}
	body, ok := n.Struct(object.Word(iseqBody), n.bodyLines+32)
	if !ok {
		return nil
	}
	fields := iseqFields{
		body: object.Word(iseqBody), encoded: body.Word(bodyEncoded), size: uint64(body.Uint32(bodySize)),
		path: body.Word(bodyPath), labelValue: body.Word(bodyLabel), lineValue: uint64(body.Uint32(bodyFirstLine)),
		linesAddr: body.Word(n.bodyLines), entries: uint64(body.Uint32(n.bodyLines + 16)), indexAddr: body.Word(n.bodyLines + 24),
	}
	old := object.Word(0)&n.flagOld == n.flagOld
	if code != nil && code.old && old && code.iseqFields == fields {
		code.epoch = n.epoch
		return code
	}
	code = n.readIseq(fields)
	if code == nil {
		return nil
	}
	n.noteRead(&code.proof, old)
	return n.iseqs.Put(addr, code)
}

func (n *namer) readIseq(fields iseqFields) *iseq {
	code := &iseq{iseqFields: fields, firstLine: int(int32(fields.lineValue))}
	if n.series == v3_1 {
		code.firstLine >>= 1 // a Fixnum
	}
	path := fields.path
	if given, ok := n.element(path, 0); ok { // it comes with the real path, if that differs
		path = given
	}
	var named, located bool
	code.label, named = n.labelOf(fields.body)
	code.file, located = n.text(path)
	if !named || !located {
		return nil
	}
	linesSize := fields.entries * lineEntrySize
	total := linesSize + indexSize(fields.size)
	if total > maxLineTable || !n.searching.Afford(int64(total)) {
		return code
	}
	n.lineBytes += total
	if n.lineBytes > maxLineBytes {
		n.iseqs, n.lineBytes = nil, total
	}
	code.lines, _ = n.Struct(fields.linesAddr, linesSize)
	if fields.entries > 1 {
		code.index, _ = n.Struct(fields.indexAddr, indexSize(fields.size))
	}
	return code
}

// labelOf gives evaluated code the label of what it runs in, as Ruby does from 3.4.
func (n *namer) labelOf(body uint64) (string, bool) {
	for range maxNesting {
		kind, _ := n.Uint32(body + bodyType)
		if kind != typeRescue && kind != typeEnsure && kind != typeEval {
			break
		}
		parent, ok := n.Follow(body, n.bodyParent, iseqBody)
		if !ok {
			break
		}
		body = parent
	}
	label, _ := n.Word(body + bodyLabel)
	return n.text(label)
}

// The index gives the rank of each position: the number of entries that start at or before it. The first
// positions have theirs in seven bits each. The rest come in blocks, of a bit for each position
// at which an entry starts, with the rank of the block and of each of its words.
const (
	directPositions, directPerWord = 54, 9
	blockPositions, blockSize      = 512, 80
	blockWordRanks, blockBits      = 8, 16
)

func indexSize(positions uint64) uint64 {
	direct := min(positions, directPositions)
	return (direct+directPerWord-1)/directPerWord*8 + (positions-direct+blockPositions-1)/blockPositions*blockSize
}

func rank(index remote.Struct, position uint64) uint64 {
	if position < directPositions {
		return index.Word(position/directPerWord*8) >> (position % directPerWord * 7) & 0x7f
	}
	position -= directPositions
	block := directPositions/directPerWord*8 + position/blockPositions*blockSize
	word := position % blockPositions / 64
	count := uint64(index.Uint32(block))
	if word > 0 {
		count += index.Word(block+blockWordRanks) >> (9 * (word - 1)) & 0x1ff
	}
	return count + uint64(bits.OnesCount64(index.Word(block+blockBits+8*word)<<(63-position%64)))
}

// lineOf returns the line of the instruction before pc, or 0. It reports false if pc is not in the iseq.
func (code *iseq) lineOf(pc uint64) (line int, ok bool) {
	position := (pc - code.encoded) / 8
	if position > code.size || code.size == 0 {
		return 0, false
	}
	var entry uint64
	if code.entries > 1 {
		if code.index.Data == nil {
			return 0, true
		}
		entry = rank(code.index, max(position, 1)-1) - 1
	}
	if entry >= uint64(len(code.lines.Data))/lineEntrySize {
		return 0, true
	}
	return max(int(int32(code.lines.Uint32(entry*lineEntrySize))), 0), true
}
