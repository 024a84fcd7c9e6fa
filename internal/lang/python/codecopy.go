package python

import (
	"bytes"
	"slices"
)

const (
	notCopied = -1
	// maxCopiedLines is how much of a line table is copied. A longer one is read later, and must still start so.
	maxCopiedLines = 4096
	// maxCopiedBytes bounds the copy for a thread that is not kept waiting.
	maxCopiedBytes = 64 << 20
)

// A codeHeader is the fields of a code object that never change while it lives.
type codeHeader struct {
	nameAddr, fileAddr, linesAddr uint64
	size                          uint64 // of the bytecode, from 3.11
	firstLine                     int
	// version is, from 3.12, a number that no other code object has; or 0.
	version uint32
}

// A codeCopy is the bytes that a code object's names and lines come from.
type codeCopy struct {
	addr uint64
	codeHeader
	name, file rawText
	lines      []byte
	linesSize  uint64
	decoded    *code
}

// A codeCopier copies the code objects of frames, each once, into room that was reserved beforehand.
type codeCopier struct {
	*heap
	copies []codeCopy
	index  map[uint64]int // by address
	room   []byte
	fixed  bool // nothing may grow
	full   bool
}

func (c *codeCopier) reserve(codes, size int) {
	c.copies, c.room = slices.Grow(c.copies[:0], codes), slices.Grow(c.room[:0], size)
	c.index = make(map[uint64]int, cap(c.copies))
}

func (c *codeCopier) reset(fixed bool) {
	clear(c.index)
	c.copies, c.room, c.fixed, c.full = c.copies[:0], c.room[:0], fixed, false
}

// copyOf copies a frame's code, and works out how far into it the frame is.
func (c *codeCopier) copyOf(f *frame) {
	i, known := c.index[f.codeAddr]
	if !known {
		i = notCopied
		if copied, ok := c.read(f.codeAddr); ok {
			i, c.copies = len(c.copies), append(c.copies, copied)
			c.index[f.codeAddr] = i
		}
	}
	f.copied = notCopied
	if i != notCopied && c.locate(f, c.copies[i].size) {
		f.copied = i
	}
}

// locate sets a frame's offset, and reports whether that is within its bytecode.
func (c *codeCopier) locate(f *frame, size uint64) bool {
	if c.version < v3_11 {
		f.offset = int(int32(f.instruction)) * since(c.version, 1, 2)
		return true
	}
	start := f.codeAddr + c.code.bytecode
	if f.copyIndex != 0 {
		start, _ = c.Follow(f.codeAddr, c.code.copies, 8+8*uint64(f.copyIndex)) // a count, then the pointers
	}
	f.offset = int(int64(f.instruction - start))
	return f.offset >= -2 && f.offset <= int(size)
}

func (c *codeCopier) read(addr uint64) (codeCopy, bool) {
	header, ok := c.codeHeaderAt(addr)
	if !ok || c.full {
		return codeCopy{}, false
	}
	copied := codeCopy{addr: addr, codeHeader: header}
	if known := c.codes.byAddress[addr]; known != nil && header.version != 0 && known.codeHeader == header {
		copied.decoded = known
		return copied, true
	}
	copied.name, ok = c.rawText(header.nameAddr, maxText)
	copied.name.data = c.keep(copied.name.data)
	if last := len(c.copies) - 1; last >= 0 && c.copies[last].fileAddr == header.fileAddr && c.copies[last].file.data != nil {
		copied.file = c.copies[last].file
	} else {
		copied.file, _ = c.rawText(header.fileAddr, maxText) // a function is worth showing without its file
		copied.file.data = c.keep(copied.file.data)
	}
	copied.lines, copied.linesSize = c.rawBytes(header.linesAddr, maxCopiedLines)
	copied.lines = c.keep(copied.lines)
	return copied, ok && !c.full
}

func (c *codeCopier) keep(data []byte) []byte {
	start := len(c.room)
	if c.fixed && start+len(data) > cap(c.room) || start > maxCopiedBytes {
		c.full = true
		return nil
	}
	c.room = append(c.room, data...)
	return c.room[start:]
}

// decodeAll gives frames their code, once nothing is held.
func (c *codeCopier) decodeAll(frames []frame) {
	for i := range frames {
		c.decode(&frames[i])
	}
}

func (c *codeCopier) decode(f *frame) {
	if f.copied == notCopied {
		return
	}
	copied := &c.copies[f.copied]
	if copied.decoded == nil {
		copied.decoded = c.codes.byAddress[copied.addr]
		if copied.decoded == nil || !copied.equals(&copied.decoded.codeCopy) {
			copied.decoded = c.codes.byAddress.Put(copied.addr, c.newCode(copied, f.globals))
		}
	}
	f.code = copied.decoded
}

func (a *codeCopy) equals(b *codeCopy) bool {
	return a.codeHeader == b.codeHeader && a.name.equals(b.name) && a.file.equals(b.file) &&
		a.linesSize == b.linesSize && bytes.Equal(a.lines, b.lines)
}

func (h *heap) codeHeaderAt(addr uint64) (codeHeader, bool) {
	data, ok := h.View(addr, h.codeSize())
	if !ok || data.Word(h.object.class) != h.exact.code {
		return codeHeader{}, false
	}
	at := &h.code
	header := codeHeader{
		nameAddr: data.Word(at.name), fileAddr: data.Word(at.file), linesAddr: data.Word(at.lines),
		firstLine: int(int32(data.Uint32(at.firstLine))),
	}
	if h.version >= v3_11 {
		header.size = 2 * data.Word(h.object.size)
	}
	if h.version >= v3_12 {
		header.version = data.Uint32(h.codeVersion())
	}
	return header, true
}
