package cfi

import "bytes"

// A cie holds what the FDEs that point to it have in common.
type cie struct {
	codeFactor    uint64
	dataFactor    int64
	returnColumn  uint64
	encoding      byte // of an FDE's addresses
	augmentedFDEs bool
	signal        bool
	program       reader
}

// An FDE describes the frames of one function, or of one part of it.
type FDE struct {
	Start, End uint64
	cie        *cie
	program    reader
}

// An entry is the undecoded form of a CIE or an FDE.
type entry struct {
	body  reader
	isCIE bool
	cie   uint64 // an FDE's CIE, as an offset in the section
	next  uint64
}

// entryAt fails at the section's end, and at its terminator.
func (t *Table) entryAt(offset uint64) (e entry, ok bool) {
	r := t.section
	r.take(offset)
	length, idSize := r.unsigned(4), 4
	if length == 0xffffffff {
		length = r.unsigned(8)
		if t.debug {
			idSize = 8
		}
	}
	idOffset := r.vaddr - t.section.vaddr
	e.body, e.next = r.split(length), idOffset+length
	id := e.body.unsigned(idSize)
	if t.debug {
		e.isCIE, e.cie = id == ^uint64(0)>>(64-8*idSize), id
	} else {
		e.isCIE, e.cie = id == 0, idOffset-id
	}
	return e, !e.body.bad
}

func (t *Table) decodeFDE(e entry) (FDE, bool) {
	if e.isCIE {
		return FDE{}, false
	}
	c, seen := t.cies[e.cie]
	if !seen {
		c = t.decodeCIE(e.cie)
		t.cies[e.cie] = c
	}
	if c == nil {
		return FDE{}, false
	}
	r := e.body
	start := r.pointer(c.encoding)
	size := r.pointer(c.encoding & encodingFormat)
	if c.augmentedFDEs {
		r.block()
	}
	return FDE{start, start + size, c, r}, !r.bad
}

func (t *Table) decodeCIE(offset uint64) *cie {
	const maxAugmentation = 16
	e, ok := t.entryAt(offset)
	if !ok || !e.isCIE {
		return nil
	}
	r := e.body
	version := r.byte()
	length := bytes.IndexByte(r.data[:min(len(r.data), maxAugmentation)], 0)
	if length < 0 || version != 1 && version != 3 && version != 4 {
		return nil
	}
	augmentation := r.take(uint64(length + 1))[:length]
	if version == 4 && (int(r.byte()) != r.wordSize || r.byte() != 0) {
		return nil // foreign addresses, or segments
	}
	c := &cie{codeFactor: r.uleb(), dataFactor: r.sleb()}
	if version == 1 {
		c.returnColumn = uint64(r.byte())
	} else {
		c.returnColumn = r.uleb()
	}
	var data reader
	for _, letter := range augmentation {
		switch letter {
		case 'z':
			c.augmentedFDEs, data = true, r.split(r.uleb())
		case 'R':
			c.encoding = data.byte()
		case 'P': // the personality routine
			data.pointer(data.byte() & encodingFormat)
		case 'L': // the encoding of the exception tables' address
			data.byte()
		case 'S':
			c.signal = true
		case 'B', 'G': // arm64: the B key signs return addresses; the stack is tagged
		default:
			return nil
		}
	}
	c.program = r
	if r.bad || data.bad {
		return nil
	}
	return c
}
