// Package rewrite works out where a jump can safely replace a module's instructions, and
// generates the trampoline that stands in for them. It reads files and changes nothing.
//
// On arm64 a jump replaces one instruction. On x86 it takes five bytes, and so may cover
// several, none of which but the first may be reached in any other way than from the one before.
package rewrite

import (
	"bytes"
	"cmp"
	"debug/elf"
	"encoding/binary"
	"errors"
	"slices"

	"github.com/fpstack/fpstack/internal/cfi"
	"github.com/fpstack/fpstack/internal/elfview"
	"github.com/fpstack/fpstack/internal/lang/golang"
	"github.com/fpstack/fpstack/regs"
	"github.com/fpstack/fpstack/symbols"
)

// Code is what is known of one module's instructions. All its addresses are the file's own.
type Code struct {
	module     *symbols.Module
	arch       *regs.Arch
	start, end uint64 // of its text
	header     *elfview.Header
	frames     *cfi.Table
	goBounds   []symbols.Symbol // in order of address
	functions  map[uint64]*function
	parking    uint64   // what BareReturn gives
	distant    *targets // nil until it is needed

	offsetTable uint64       // the address that position-independent i386 code counts from
	systemCalls []SystemCall // nil until they are needed
}

// NewCode reads little until it is asked something.
func NewCode(module *symbols.Module, arch *regs.Arch) *Code {
	c := &Code{module: module, arch: arch, functions: map[uint64]*function{}}
	c.start, c.end, _ = module.Text()
	const page, furthest = 4096, 1 << 30
	for at := c.start &^ (page - 1); c.start-at < furthest && at <= c.start && c.header == nil; at -= page {
		if data := module.Bytes(at); bytes.HasPrefix(data, []byte(elf.ELFMAG)) {
			c.header, _ = elfview.ParseHeader(data)
		}
	}
	c.offsetTable, _ = c.dynamic(elf.DT_PLTGOT)
	if c.offsetTable == 0 {
		_, c.offsetTable = module.Section(".got.plt")
	}
	if data, at := module.Section(".eh_frame_hdr"); data != nil {
		c.frames = cfi.FromHeader(data, at, arch.WordSize, module.Bytes)
	} else if data, at := module.Section(".eh_frame"); data != nil {
		c.frames = cfi.FromEHFrame(data, at, arch.WordSize)
	}
	if info, _ := module.Section(".go.buildinfo"); info != nil {
		for symbol := range golang.Symbols(module, arch) {
			if symbol.Kind == symbols.Function && symbol.Size > 0 && !c.hasFrame(symbol.Addr) {
				c.goBounds = append(c.goBounds, symbol)
			}
		}
		slices.SortFunc(c.goBounds, func(a, b symbols.Symbol) int { return cmp.Compare(a.Addr, b.Addr) })
	}
	return c
}

// hasFrame reports whether .eh_frame covers an address, as it does C's functions and none of Go's.
func (c *Code) hasFrame(vaddr uint64) (found bool) {
	if c.frames != nil {
		_, found = c.frames.Find(vaddr)
	}
	return found
}

// bounds returns the extent of the function, or part of one, that holds an address.
func (c *Code) bounds(vaddr uint64) (start, end uint64, known bool) {
	if c.frames != nil {
		if fde, found := c.frames.Find(vaddr); found {
			return fde.Start, fde.End, true
		}
	}
	if s, inGo := c.goFunctionAt(vaddr); inGo {
		return s.Addr, s.Addr + s.Size, true
	}
	s, known := c.module.SymbolAt(vaddr)
	return s.Addr, s.Addr + s.Size, known && s.Size > 0 && s.Kind != symbols.Object
}

func (c *Code) goFunctionAt(vaddr uint64) (_ symbols.Symbol, found bool) {
	after, _ := slices.BinarySearchFunc(c.goBounds, vaddr+1, func(s symbols.Symbol, at uint64) int { return cmp.Compare(s.Addr, at) })
	if after == 0 || vaddr-c.goBounds[after-1].Addr >= c.goBounds[after-1].Size {
		return symbols.Symbol{}, false
	}
	return c.goBounds[after-1], true
}

// dynamic returns the value of an entry of the dynamic section.
func (c *Code) dynamic(wanted elf.DynTag) (value uint64, found bool) {
	if c.header == nil || c.header.Segment(elf.PT_DYNAMIC) == nil {
		return 0, false
	}
	word := c.arch.WordSize
	for data := c.module.Bytes(c.header.Segment(elf.PT_DYNAMIC).Vaddr); len(data) >= 2*word; data = data[2*word:] {
		if tag := elf.DynTag(c.arch.Word(data)); tag == wanted || tag == elf.DT_NULL {
			return c.arch.Word(data[word:]), tag == wanted
		}
	}
	return 0, false
}

// relocatesText reports whether the loader writes to the code, in which case the file does not tell what runs.
func (c *Code) relocatesText() bool {
	_, marked := c.dynamic(elf.DT_TEXTREL)
	flags, _ := c.dynamic(elf.DT_FLAGS)
	return marked || elf.DynFlag(flags)&elf.DF_TEXTREL != 0
}

// A Region is consecutive instructions that move to a trampoline.
type Region struct {
	Start, End uint64 // End may include padding that follows them
	Original   []byte
	moved      []instruction
}

// Has reports whether one of the region's instructions starts at an address.
func (r *Region) Has(vaddr uint64) bool {
	return slices.ContainsFunc(r.moved, func(i instruction) bool { return i.addr == vaddr })
}

// A Plan says what to replace. A region that is too short for a jump gets a short one to Hop, where the
// long one is. That is in padding, or else in the Host, which is moved only to make room.
type Plan struct {
	Region *Region
	Hop    uint64
	Host   *Region
}

// Limits are the facts of a process that a plan must respect.
type Limits struct {
	// Taken reports whether any byte of a range has been changed already.
	Taken func(start, end uint64) bool
	// Resumed reports whether a thread may go on at an address without our being able to move it.
	Resumed func(vaddr uint64) bool
	// Go says that a fault must become a panic.
	Go bool
}

// Plan finds the safe way to divert the instruction at an address, or says why there is none.
// For padding that is never run, it returns neither.
func (c *Code) Plan(vaddr uint64, limits Limits) (*Plan, error) {
	switch {
	case c.header == nil || vaddr < c.start || vaddr >= c.end:
		return nil, errors.New("its code is unreadable")
	case c.relocatesText():
		return nil, errors.New("the loader changes its module's code")
	case c.arch == regs.ARM64:
		return c.planARM64(vaddr, limits)
	}
	return c.planX86(vaddr, limits)
}

// Prepare does the slow part of the first Plan, so that no thread need be stopped for it.
func (c *Code) Prepare() {
	if c.distant == nil && c.arch.Link == regs.None && c.header != nil {
		c.distant = c.findTargets()
		c.parking, _ = c.BareReturn()
	}
}

// ErrNoReturn means that a return address is no place that a call comes back to.
var ErrNoReturn = errors.New("its return address follows no call")

// CheckReturn checks a return address, and gives the instructions that lead there in other ways: by a
// branch, or by calling another function. A thread at one of those has left the call without returning.
func (c *Code) CheckReturn(vaddr uint64) (branches []uint64, err error) {
	_, end, bounded := c.bounds(vaddr - 1)
	if bounded && end <= vaddr || !c.followsCall(vaddr) {
		return nil, ErrNoReturn
	}
	if c.arch == regs.ARM64 && c.word(vaddr-4)&0xfc000000 != 0x94000000 {
		return []uint64{vaddr - 4}, nil
	}
	if !bounded || c.arch.Link != regs.None { // the link register tells a return from a branch
		return nil, nil
	}
	all := c.functionAt(vaddr).instructions
	for n, i := range all {
		switch {
		case i.target == vaddr && (i.kind == jump || i.kind == branch):
			branches = append(branches, i.addr)
		case i.end() == vaddr && i.kind == indirectCall && i.entry:
			branches = append(branches, i.addr)
		case i.end() == vaddr && i.kind == indirectCall: // the one before is easier to move
			branches = append(branches, all[n-1].addr)
		}
	}
	return branches, nil
}

func (c *Code) followsCall(vaddr uint64) bool {
	if c.arch.Link == regs.None {
		const longestCall = 9
		for length := uint64(2); length <= longestCall; length++ {
			if i, ok := c.decode(vaddr - length); ok && i.end() == vaddr && (i.kind == call || i.kind == indirectCall) {
				return true
			}
		}
		return false
	}
	w := c.word(vaddr - 4)
	if c.arch == regs.ARM64 {
		return w&0xfc000000 == 0x94000000 || w&0xfefff000 == 0xd63f0000 // bl, and blr with or without authentication
	}
	return w>>26 == 0x15 || w>>26 == 0x13 && w&31 == 1 // bl, jirl
}

func (c *Code) word(vaddr uint64) uint32 {
	if code := c.module.Bytes(vaddr); len(code) >= 4 {
		return binary.LittleEndian.Uint32(code)
	}
	return 0
}

// errFaultInGo is for an instruction that cannot be made to panic. At a fault in code that it does not know, Go
// takes the top of the stack or the link register for the place. So a trampoline puts the original address there.
var errFaultInGo = errors.New("its instruction may fault, which Go must see in place")

// BareReturn returns the address of some return instruction, to which a call does nothing. It is always the same one.
func (c *Code) BareReturn() (uint64, bool) {
	instruction := []byte{0xc3}
	switch c.arch {
	case regs.ARM64:
		instruction = []byte{0xc0, 0x03, 0x5f, 0xd6}
	case regs.Loong64:
		instruction = []byte{0x20, 0x00, 0x00, 0x4c}
	}
	// The last is the least likely to be probed: it is in _fini, if there is one.
	text := c.module.Bytes(c.start)
	at := bytes.LastIndex(text, instruction)
	return c.start + uint64(at), at >= 0 && at%len(instruction) == 0
}
