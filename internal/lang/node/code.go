package node

import (
	"encoding/binary"

	"github.com/fpstack/fpstack/internal/lang"
	"github.com/fpstack/fpstack/internal/stack"
)

// A codeKey identifies generated code. Its addresses alone would not: when code
// dies, its successor may be given the very same ones.
type codeKey struct {
	start, size uint64
	kind        int64
	data        ref   // bytecode, or deoptimisation data
	table       ref   // of bytecode offsets, or of positions
	serial      int64 // unique to one optimisation in an isolate
}

// A code is the instructions that V8 generated for one function or regular expression.
type code struct {
	codeKey
	seen       int             // the capture after which it was first read
	shapes     shapes          // read on first use
	positions  positionTable   // likewise, if optimised
	safepoints map[int64]int64 // likewise, if by Maglev
	owner      *function       // if baseline: whose the sites are
	sites      lang.Cache[int64, *lang.Site]
}

// codeAt returns the generated code that holds addr now, or nil.
func (r *runtime) codeAt(addr uint64) *code {
	key, ok := r.readCode(r.streams[addr], addr)
	if !ok {
		key, ok = r.searchCode(addr)
		if !ok {
			return nil
		}
		r.streams.Put(addr, key.start)
	}
	if c := r.codes[key]; c != nil {
		return c
	}
	return r.codes.Put(key, &code{codeKey: key, seen: r.captures})
}

// readCode checks that instructions begin at start and include addr: the header
// before them and its Code object must point at each other.
func (r *runtime) readCode(start, addr uint64) (codeKey, bool) {
	h := &r.heap
	stream := h.as(ref(start-uint64(r.streamHeader)+1), r.types.stream)
	object := h.as(h.field(stream, streamCode), r.types.code)
	if object == 0 || uint64(h.field(object, codeStart)) != start {
		return codeKey{}, false
	}
	key := codeKey{
		start: start, size: uint64(max(h.int32(object, r.codeSize), 0)), kind: h.int32(object, r.codeFlags) & r.kindMask,
		data: h.field(object, r.codeTables), table: h.field(object, r.codeTables+word),
	}
	if key.kind > r.baselineKind {
		key.serial, _ = h.element(key.data, r.deopt.id).smi()
	}
	return key, addr-start < key.size
}

// searchCode looks back from addr for the header. The closure's own code would not
// do: a frame may run code that was replaced since, or compiled for one loop.
func (r *runtime) searchCode(addr uint64) (codeKey, bool) {
	const alignment, page, maxDistance = 32, 4096, 2 << 20
	header := uint64(r.streamHeader)
	for base := addr &^ (page - 1); addr-base < maxDistance && r.heap.searching.Afford(page); base -= page {
		data, ok := r.heap.now.Bytes(base, page)
		if !ok {
			break
		}
		for end := uint64(page); end >= header; end -= alignment {
			first, second := binary.LittleEndian.Uint64(data[end-header:]), binary.LittleEndian.Uint64(data[end-header+streamCode:])
			if base+end > addr || first%word != 1 || second%word != 1 {
				continue
			}
			if key, ok := r.readCode(base+end, addr); key.start != 0 {
				return key, ok
			}
		}
	}
	return codeKey{}, false
}

// shapeAt returns the state of the frame at an instruction of c.
func (r *runtime) shapeAt(c *code, pc uint64) shape {
	if c.shapes == nil {
		instructions, ok := r.heap.read(c.start, int64(c.size))
		if !ok {
			return framed
		}
		c.shapes = r.machine.traceEnds(instructions)
	}
	return c.shapes.at(pc - c.start)
}

// baselineSite names an address in baseline code, or returns nil.
func (r *runtime) baselineSite(c *code, addr uint64, closure ref) *lang.Site {
	bytecode := r.unwrapBytecode(c.data)
	if bytecode == 0 {
		return nil
	}
	f := r.owner(bytecode, closure)
	if f == nil {
		return nil
	}
	if f != c.owner {
		c.owner, c.sites = f, nil
	}
	offset := int64(addr - c.start)
	if site := c.sites[offset]; site != nil {
		return site
	}
	table, ok := r.heap.bytes(c.table)
	instructions, ok2 := r.heap.bytes(bytecode)
	if !ok || !ok2 {
		return nil
	}
	return c.sites.Put(offset, r.bytecodeSite(f, bytecode, baselineOffset(table, instructions, r.builtins.bytecodeSizes, offset)))
}

// maxInlined bounds the calls that are inlined at one place.
const maxInlined = 256

// optimisedSite names a frame of Maglev's or TurboFan's code with the calls inlined there, or returns nil.
func (r *runtime) optimisedSite(c *code, frame *lang.Frame) *lang.Site {
	const inliningSize = 16 // an inlining is the call's position, then the callee's index
	h := &r.heap
	offset := r.sourceOffset(c, frame)
	if site := c.sites[offset]; site != nil {
		return site
	}
	if c.positions == nil {
		table, ok := h.bytes(c.table)
		if !ok {
			return nil
		}
		c.positions = parsePositions(table, r.flaggedPosition)
	}
	outer := r.function(h.element(c.data, r.deopt.shared))
	if outer == nil {
		return nil
	}
	if len(c.positions) == 0 && r.isMaglev(c) && r.translation.operands != "" {
		return c.sites.Put(offset, r.translatedSite(c, outer, offset))
	}
	var calls []stack.Frame
	at := c.positions.at(offset)
	if at.inlining() >= 0 {
		inlinings, ok := h.bytes(h.element(c.data, r.deopt.inlinings))
		for at.inlining() >= 0 {
			if !ok || (at.inlining()+1)*inliningSize > int64(len(inlinings)) || len(calls) == maxInlined {
				return nil
			}
			entry, f := inlinings[at.inlining()*inliningSize:], outer
			if index := int32(binary.LittleEndian.Uint32(entry[word:])); index >= 0 {
				f = r.function(h.element(h.element(c.data, r.deopt.literals), int64(index)))
				if f == nil {
					return nil
				}
			}
			calls = append(calls, f.call(at.script()))
			at = position(binary.LittleEndian.Uint64(entry))
		}
	}
	return c.sites.Put(offset, r.site(append(calls, outer.call(at.script()))...))
}
