package node

import (
	"bytes"
	"encoding/binary"
	"slices"
	"sort"
	"strings"

	"github.com/fpstack/fpstack/internal/lang"
	"github.com/fpstack/fpstack/internal/remote"
	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/symbols"
	"github.com/fpstack/fpstack/vmem"
)

type builtin struct {
	name        string
	start, size uint64     // as in the file
	shapes      shapes     // traced on first use
	site        *lang.Site // likewise
}

// builtins is the part of V8's code that was generated when it was built. So that
// calls to it are short, each isolate may have a copy among its own code.
type builtins struct {
	process       *lang.Process
	image         *symbols.Image
	machine       *machine
	start, end    uint64    // as in the file
	all           []builtin // in order; none if the file is stripped
	entries       []symbols.Symbol
	bytecodeSizes []byte
	copies        lang.Cache[[2]uint64, uint64] // for an anonymous mapping's bounds, where its copy starts, or zero
}

func newBuiltins(p *lang.Process, image *symbols.Image, m *machine, found *v8Symbols) *builtins {
	const page = 4096 // to which the whole is aligned
	b := &builtins{process: p, image: image, machine: m, all: slices.Clone(found.builtins), entries: found.entries, bytecodeSizes: found.bytecodeSizes}
	if n := len(b.all); n > 0 {
		b.start, b.end = b.all[0].start&^(page-1), b.all[n-1].start+b.all[n-1].size
	} else {
		b.start, b.end = widestGap(image.Module)
		b.start = min((b.start+page-1)&^(page-1), b.end)
	}
	return b
}

// widestGap returns the longest stretch of code that has no call frame information.
// In a stripped file, that is how the builtins' megabytes are found.
func widestGap(m *symbols.Module) (start, end uint64) {
	const header, entry, minGap = "\x01\x1b\x03\x3b", 8, 512 << 10
	table, base := m.Section(".eh_frame_hdr")
	if len(table) < 12 || string(table[:4]) != header {
		return 0, 0
	}
	address := func(at int) uint64 { return base + uint64(int32(binary.LittleEndian.Uint32(table[at:]))) }
	for at := 12; at+2*entry <= len(table); at += entry {
		function, next := address(at), address(at+entry)
		if next < function+max(minGap, end-start) {
			continue
		}
		if fde := m.Bytes(address(at + 4)); len(fde) >= 16 {
			if after := function + uint64(binary.LittleEndian.Uint32(fde[12:])); after+minGap <= next {
				start, end = after, next
			}
		}
	}
	return start, end
}

// locate returns the file's address for one in the builtins or in a copy of them.
func (b *builtins) locate(addr uint64) (vaddr uint64, ok bool) {
	if vaddr = addr - b.image.Bias; b.image.Start <= addr && addr < b.image.End {
		return vaddr, b.start <= vaddr && vaddr < b.end
	}
	switch m := b.process.Space.Map().Find(addr); {
	case m == nil:
		return 0, false
	case m.Path == b.image.Path:
		text, _, offset := b.image.Text()
		vaddr = addr - m.Start + m.Offset - offset + text
	case m.Inode == 0:
		vaddr = addr - b.copyIn(m) + b.start
	}
	return vaddr, b.start <= vaddr && vaddr < b.end
}

// copyIn finds the copy that V8 makes when it cannot map the file again, as on
// overlayfs. It is a mapping of its own, or else the end of the range kept for code.
func (b *builtins) copyIn(m *vmem.Mapping) uint64 {
	const sample = 256
	key := [2]uint64{m.Start, m.End}
	if start, ok := b.copies[key]; ok {
		return start
	}
	size := b.end - b.start
	if want := b.image.Bytes(b.start + size/2); len(want) >= sample && m.End-m.Start >= size/2 {
		for _, start := range [...]uint64{m.Start, (m.End - size) &^ (heapPage - 1)} {
			if bytes.Equal(remote.New(b.process.Memory, b.process.Arch).Prefix(start+size/2, sample), want[:sample]) {
				return b.copies.Put(key, start)
			}
		}
	}
	return b.copies.Put(key, 0)
}

func (b *builtins) stripped() bool { return len(b.all) == 0 }

// find returns the builtin at an address of the file, or nil.
func (b *builtins) find(vaddr uint64) *builtin {
	after := sort.Search(len(b.all), func(i int) bool { return b.all[i].start > vaddr })
	if after == 0 || vaddr-b.all[after-1].start >= b.all[after-1].size {
		return nil
	}
	return &b.all[after-1]
}

// interprets reports whether a return address is known to be in the interpreter's own frame.
func (b *builtins) interprets(vaddr uint64) bool {
	found := b.find(vaddr)
	return found != nil && strings.HasPrefix(found.name, builtinPrefix+"InterpreterEntryTrampoline")
}

// named names a frame at an address of the file, if it is in a copy, which no ELF image accounts for.
func (b *builtins) named(frame lang.Frame, vaddr uint64) lang.Frame {
	if frame.Image == b.image {
		return frame
	}
	frame.Image = nil
	if found := b.find(vaddr); found != nil {
		if found.site == nil {
			found.site = &lang.Site{Calls: []stack.Frame{{Function: found.name, Module: b.image.Path, Offset: stack.Hex(found.start), Lang: stack.Native}}}
		}
		frame.Site = found.site
	}
	return frame
}

// shapeAt returns the state of the frame at an instruction of a builtin.
func (b *builtins) shapeAt(vaddr uint64) shape {
	found := b.find(vaddr)
	if found == nil {
		return framed
	}
	if found.shapes == nil {
		code := b.image.Bytes(found.start)
		found.shapes = b.machine.traceBuiltin(code[:min(uint64(len(code)), found.size)], b.entryShape(found.name))
	}
	return found.shapes.at(vaddr - found.start)
}

func (b *builtins) entryShape(name string) shape {
	name = strings.TrimPrefix(name, builtinPrefix)
	if name == "BaselineOutOfLinePrologue" {
		return b.machine.prologueEntry
	}
	// These are jumped to with a frame in place, or take their caller's over.
	for _, prefix := range [...]string{
		"BaselineLeaveFrame", "BaselineOutOfLinePrologueDeopt", "BaselineOrInterpreterEnterAt", "InterpreterEnterAt",
		"InterpreterOnStackReplacement_ToBaseline", "ContinueTo", "DeoptimizationEntry", "RestartFrameTrampoline",
	} {
		if strings.HasPrefix(name, prefix) {
			return framed
		}
	}
	return b.machine.entry
}
