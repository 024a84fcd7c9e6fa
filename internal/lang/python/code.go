package python

import (
	"time"

	"github.com/fpstack/fpstack/internal/lang"
	"github.com/fpstack/fpstack/internal/stack"
)

// trustFor is how long a code object is taken to be unchanged: long enough that the
// threads of a dump share one reading, and too short to last from sample to sample.
const trustFor = 500 * time.Microsecond

// A code is what we know of one code object.
type code struct {
	codeHeader
	name, file string
	checked    time.Time
	sites      map[int]*lang.Site // by offset in the bytecode
}

// A codeHeader is the fields of a code object that never change while it lives.
type codeHeader struct {
	nameAddr, fileAddr, linesAddr uint64
	size                          uint64 // of the bytecode, from 3.11
	firstLine                     int
}

type place struct {
	function, file string
	line           int
}

// A namer turns frames into functions and lines.
type namer struct {
	heap
	codes   lang.Cache[uint64, *code]
	sites   lang.Cache[place, *lang.Site]
	scratch []byte
}

// site names a call. It returns nil, true for a frame that Python's own tracebacks leave out.
func (n *namer) site(c call, now time.Time) (*lang.Site, bool) {
	co := n.codeAt(c.code, now)
	if co == nil {
		return nil, false
	}
	if co.name == "__init__" && co.file == "__init__" {
		return nil, true // from 3.13, the shim that checks what a constructor returns
	}
	offset, ok := n.offset(c, co)
	if !ok {
		return nil, false
	}
	site := co.sites[offset]
	if site == nil {
		line := lineAt(n.version, n.lineTable(co.linesAddr), co.firstLine, offset)
		site = n.intern(place{co.name, co.file, max(line, 0)})
		co.sites[offset] = site
	}
	return site, true
}

// offset returns how many bytes into its bytecode a call is.
func (n *namer) offset(c call, co *code) (int, bool) {
	switch {
	case n.version < v3_10:
		return int(int32(c.instruction)), true
	case n.version < v3_11:
		return 2 * int(int32(c.instruction)), true
	}
	start := c.code + n.code.bytecode
	if c.copyIndex != 0 {
		copies, _ := pointerAt(&n.now, c.code+n.code.copies)
		start, _ = pointerAt(&n.now, copies+8+8*uint64(c.copyIndex)) // a count, then the pointers
	}
	offset := int64(c.instruction - start)
	return int(offset), offset >= -2 && offset <= int64(co.size)
}

// codeAt returns the code object at addr, or nil. A cached one is checked down
// to its strings, since the allocator gives the addresses of a freed function
// and of its name straight to the next one that is compiled.
func (n *namer) codeAt(addr uint64, now time.Time) *code {
	co := n.codes[addr]
	if co != nil && now.Sub(co.checked) < trustFor {
		return co
	}
	header, ok := n.header(addr)
	if !ok {
		return nil
	}
	text, ok := n.appendText(n.scratch[:0], header.nameAddr)
	if !ok {
		return nil
	}
	cut := len(text)
	text, _ = n.appendText(text, header.fileAddr) // a function is worth showing without its file
	n.scratch = text
	if co == nil || co.codeHeader != header || co.name != string(text[:cut]) || co.file != string(text[cut:]) {
		co = &code{codeHeader: header, name: string(text[:cut]), file: string(text[cut:]), sites: map[int]*lang.Site{}}
		n.codes.Put(addr, co)
	}
	co.checked = now
	return co
}

func (n *namer) header(addr uint64) (codeHeader, bool) {
	data, at := n.now.bytes(addr, n.codeSize()), &n.code
	if data == nil || word(data, n.object.class) != n.classes.code {
		return codeHeader{}, false
	}
	header := codeHeader{
		nameAddr: word(data, at.name), fileAddr: word(data, at.file), linesAddr: word(data, at.lines),
		firstLine: int(int32(word32(data, at.firstLine))),
	}
	if n.version >= v3_11 {
		header.size = 2 * word(data, n.object.size)
	}
	return header, true
}

// intern gives all the instructions of a line one Site, under which their samples add up.
func (n *namer) intern(p place) *lang.Site {
	site := n.sites[p]
	if site == nil {
		site = &lang.Site{Calls: []stack.Frame{{Function: p.function, File: p.file, Line: p.line, Lang: stack.Python}}}
		n.sites.Put(p, site)
	}
	return site
}
