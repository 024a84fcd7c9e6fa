package rewrite

import (
	"debug/elf"
	"encoding/binary"
	"slices"

	"github.com/fpstack/fpstack/internal/elfview"
	"github.com/fpstack/fpstack/regs"
)

// targets has a bit for each byte of the text that something anywhere in the module may lead to. It errs
// on the safe side: every byte is tried as the start of an instruction, and every word as a pointer.
type targets struct {
	start, size uint64
	bits        []uint64
	all         bool // the search was given up
}

func (t *targets) add(vaddr uint64) (inText bool) {
	at := vaddr - t.start
	if at < t.size {
		t.bits[at/64] |= 1 << (at % 64)
	}
	return at < t.size
}

func (t *targets) has(vaddr uint64) bool {
	at := vaddr - t.start
	return t.all || at >= t.size || t.bits[at/64]>>(at%64)&1 != 0
}

func int32At(data []byte, at int) int32 { return int32(binary.LittleEndian.Uint32(data[at:])) }

func (c *Code) findTargets() *targets {
	const largestText, mostSegments = 1 << 30, 64
	if c.end-c.start > largestText || len(c.header.Programs) > mostSegments {
		return &targets{all: true}
	}
	t := &targets{start: c.start, size: c.end - c.start, bits: make([]uint64, (c.end-c.start)/64+1)}
	var tables []uint64
	for _, segment := range c.header.Programs {
		data := c.module.Bytes(segment.Vaddr)
		if segment.Type != elf.PT_LOAD {
			continue
		}
		if segment.Flags&elf.PF_X != 0 {
			tables = t.addFromCode(data, segment.Vaddr, tables)
		}
		c.addPointers(t, segment)
	}
	if c.arch == regs.I386 { // it has no lea relative to the pc
		return t
	}
	slices.Sort(tables)
	c.addTables(t, slices.Compact(tables))
	return t
}

// addPointers adds what a segment has in tables of labels and symbols, and what the loader relocates.
func (c *Code) addPointers(t *targets, segment elfview.Segment) {
	data, vaddr := c.module.Bytes(segment.Vaddr), segment.Vaddr
	if c.arch == regs.AMD64 {
		for at := int(-vaddr % 8); at+8 <= len(data); at += 8 {
			t.add(binary.LittleEndian.Uint64(data[at:]))
		}
		return
	}
	// On i386 too many words would pass for one, so only those are taken that are where one can be.
	within := func(section string, otherwise bool) func(uint64) bool {
		contents, start := c.module.Section(section)
		return func(at uint64) bool { return at-start < uint64(len(contents)) || contents == nil && otherwise }
	}
	inText, inSymbols, inConstants := within(".text", false), within(".dynsym", true), within(".rodata", true)
	mayPoint := c.header.Type == elf.ET_EXEC || segment.Flags&elf.PF_W != 0
	for at := int(-vaddr % 4); at+4 <= len(data); at += 4 {
		word, here := binary.LittleEndian.Uint32(data[at:]), vaddr+uint64(at)
		if mayPoint && !inText(here) || inSymbols(here) {
			t.add(uint64(word))
		}
		if inConstants(here) {
			t.add(uint64(word + uint32(c.offsetTable)))
		}
	}
}

// addFromCode adds the targets of long branches and of lea, and appends the addresses that may be jump tables.
func (t *targets) addFromCode(code []byte, vaddr uint64, tables []uint64) []uint64 {
	for at := 1; at+6 <= len(code); at++ {
		switch b := code[at]; {
		case b&^1 == 0xe8, b&0xf0 == 0x80 && code[at-1] == 0x0f, b == 0xf8 && code[at-1] == 0xc7: // call, jmp, jcc, xbegin
			t.add(vaddr + uint64(at) + 5 + uint64(int32At(code, at+1)))
		}
		if code[at] == 0x8d && code[at+1]&0xc7 == 5 {
			to := vaddr + uint64(at) + 6 + uint64(int32At(code, at+2))
			t.add(to)
			if to%4 == 0 {
				tables = append(tables, to)
			}
		}
	}
	return tables
}

// addTables reads each as offsets from its own start, for as long as they lead into the text, or until another table begins.
func (c *Code) addTables(t *targets, tables []uint64) {
	budget := 4*t.size + 1<<20
	for n, table := range tables {
		data, next := c.module.Bytes(table), tables[n+1:]
		for at := 0; at+4 <= len(data) && !t.all; at += 4 {
			offset := uint64(int32At(data, at))
			if len(next) > 0 && next[0] == table+uint64(at) {
				if next[0]+offset-t.start < t.size {
					break
				}
				next = next[1:]
			}
			if offset == 0 || !t.add(table+offset) {
				break
			}
			budget--
			t.all = budget == 0
		}
	}
}

// shortTargets returns where the short branches between two addresses lead, but for those of f, which it has marked.
func (c *Code) shortTargets(f *function, from, to uint64) map[uint64]bool {
	found := map[uint64]bool{}
	for at := max(from, c.start); at < min(to, c.end); at++ {
		if _, end, bounded := c.bounds(at); bounded && end > at && c.functionAt(at).whole {
			if other := c.functionAt(at); other != f {
				first, _ := other.find(at)
				last, _ := other.find(to)
				for _, i := range other.instructions[first:last] {
					found[i.target] = true
				}
			}
			at = end - 1
			continue
		}
		if n, decoded := f.find(at); decoded && f.instructions[0].addr == at {
			// From a known start, the decoding holds up to the first jump.
			for ; n < len(f.instructions) && f.instructions[n].fallsThrough(); n++ {
				found[f.instructions[n].target] = true
				at = f.instructions[n].end() - 1
			}
			if at != f.instructions[0].addr {
				continue
			}
		}
		if code := c.module.Bytes(at); len(code) >= 2 && (code[0]&0xf0 == 0x70 || code[0] == 0xeb || code[0]&^3 == 0xe0) {
			found[at+2+uint64(int8(code[1]))] = true
		}
	}
	return found
}
