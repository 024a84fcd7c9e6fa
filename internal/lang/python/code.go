package python

import (
	"bytes"
	"strings"

	"github.com/fpstack/fpstack/internal/lang"
	"github.com/fpstack/fpstack/internal/stack"
)

const (
	maxLineTable = 4 << 20 // bytes
	// noLine is the offset of a frame that is somewhere in its function.
	noLine = -1 << 30
)

// unknownCall stands for Python calls that could not be read.
var unknownCall = &lang.Site{Calls: []stack.Frame{{Function: stack.Unknown, Lang: stack.Python}}}

// A code is one code object, decoded.
type code struct {
	codeCopy
	function, path string
	sites          map[int]*lang.Site // by offset in the bytecode
	shape          *shape             // nil until it is needed
}

// A sourceLine is what samples add up under: all the instructions of one line.
type sourceLine struct {
	function, file  string
	line, startLine int
}

// A codeCache is what is known of a process's code objects.
type codeCache struct {
	byAddress lang.Cache[uint64, *code]
	sites     lang.Cache[sourceLine, *lang.Site]
	modules   lang.Cache[string, *moduleNames] // by file; only up to 3.10
	compiled  lang.Cache[string, *code]        // stand-ins for Cython's coroutines, by name
	searching lang.Allowance
}

func (h *heap) newCode(copied *codeCopy, globals uint64) *code {
	co := &code{codeCopy: *copied, function: copied.name.String(), path: copied.file.String(), sites: map[int]*lang.Site{}}
	co.name.data, co.file.data, co.lines = bytes.Clone(co.name.data), bytes.Clone(co.file.data), bytes.Clone(co.lines)
	co.decoded = nil
	if h.version < v3_11 {
		co.function = h.qualify(co, globals)
	}
	return co
}

// bareName is the function's name without its class.
func (co *code) bareName() string { return co.function[strings.LastIndexByte(co.function, '.')+1:] }

// isIn reports whether the code is of a file such as "asyncio/locks.py".
func (co *code) isIn(file string) bool {
	rest, found := strings.CutSuffix(co.path, file)
	return found && (rest == "" || rest[len(rest)-1] == '/')
}

// siteOf names a frame. It returns nil for one that Python's own tracebacks leave out.
func (h *heap) siteOf(f *frame) *lang.Site {
	co := f.code
	switch {
	case co == nil:
		return unknownCall
	case co.function == "__init__" && co.path == "__init__":
		return nil // from 3.13, the shim that checks what a constructor returns
	}
	site := co.sites[f.offset]
	if site == nil {
		line, lasting := h.lineOf(co, f.offset)
		site = h.codes.site(sourceLine{co.function, co.path, max(line, 0), co.firstLine})
		if lasting {
			co.sites[f.offset] = site
		}
	}
	return site
}

// lineOf returns the line at an offset, or 0. Unless lasting is set, a later try may do better.
func (h *heap) lineOf(co *code, offset int) (line int, lasting bool) {
	table := co.lines
	if offset == noLine || co.linesSize > maxLineTable {
		return 0, true
	}
	if uint64(len(table)) < co.linesSize {
		if !h.codes.searching.Afford(int64(co.linesSize)) {
			return 0, false
		}
		table, _ = h.rawBytes(co.linesAddr, co.linesSize)
		if uint64(len(table)) != co.linesSize || !bytes.HasPrefix(table, co.lines) {
			return 0, false
		}
	}
	return lineAt(h.version, table, co.firstLine, offset), true
}

func (c *codeCache) site(at sourceLine) *lang.Site {
	site := c.sites[at]
	if site == nil {
		call := stack.Frame{Function: at.function, File: at.file, Line: at.line, StartLine: at.startLine, Lang: stack.Python}
		site = c.sites.Put(at, &lang.Site{Calls: []stack.Frame{call}})
	}
	return site
}
