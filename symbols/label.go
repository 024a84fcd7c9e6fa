package symbols

import (
	"bytes"
	"cmp"
	"debug/elf"
	"slices"
	"sort"

	"github.com/fpstack/fpstack/internal/flow"
	"github.com/fpstack/fpstack/internal/flow/models"
)

// A label is a symbol in code that has no size, as is common in assembly: ld.so's _start, a signal trampoline.
// Since its end is not recorded, it names only the instructions that control runs on to from it.

// maxLabelReach bounds the code that is decoded for one address.
const maxLabelReach = 1 << 10

// labelOf returns the label that names vaddr, or no symbol.
func (m *Module) labelOf(vaddr uint64) entry {
	s := m.tables()
	if s.labels == nil {
		m.listLabels(s)
	}
	next := sort.Search(len(s.labels), func(i int) bool { return s.labels[i].Addr > vaddr })
	if next == 0 {
		return entry{}
	}
	label := s.labels[next-1]
	if label.Addr == vaddr || m.runsOnTo(label, vaddr) && s.cover([]uint64{label.Addr})[0].table == nil {
		return label
	}
	return entry{}
}

func (m *Module) listLabels(s *symbolSet) {
	best := map[uint64]entry{}
	for _, table := range s.all() {
		for i := range table.Len() {
			if addr, size := table.Extent(i); size == 0 {
				if e := (entry{table, table.At(i)}); m.isLabel(e) && s.better(e, best[addr]) {
					best[addr] = e
				}
			}
		}
	}
	s.labels = make([]entry, 0, len(best))
	for _, e := range best {
		s.labels = append(s.labels, e)
	}
	slices.SortFunc(s.labels, func(a, b entry) int { return cmp.Compare(a.Addr, b.Addr) })
}

func (m *Module) isLabel(e entry) bool {
	if !e.Defined() || e.Type() != elf.STT_NOTYPE {
		return e.Defined() && e.Type() == elf.STT_FUNC
	}
	// Assemblers and linkers mark the kinds of code and the bounds of sections with symbols that have no type either.
	name := e.table.Name(e.Sym, len("__executable_start"))
	for _, mark := range [...]string{"$", ".L", "__start_", "__stop_", "etext", "_etext", "__etext", "__executable_start"} {
		if bytes.HasPrefix(name, []byte(mark)) {
			return false
		}
	}
	return m.elf.IsCode(e.Addr)
}

// runsOnTo reports whether vaddr is in an instruction that follows a label with no end of a routine between them.
func (m *Module) runsOnTo(label entry, vaddr uint64) bool {
	model := models.For(m.Arch())
	if model == nil || vaddr-label.Addr > maxLabelReach {
		return false
	}
	var furthest uint64 // that a branch leads to
	afterCall := false
	for at := label.Addr; ; {
		inst, ok := model.Decode(m.elf.Bytes(at), at)
		// A call may not return. Another function then follows, after padding or, in a full table, with a symbol.
		if !ok || afterCall && at > furthest && (inst.Control == flow.Padding || label.table == m.dynsym) {
			return false
		}
		at += uint64(inst.Len)
		if vaddr < at {
			return inst.Control != flow.Padding
		}
		if inst.Ends() && at > furthest {
			return false
		}
		afterCall = inst.Control == flow.Call
		if !afterCall && !inst.Ends() && inst.Target < label.Addr+maxLabelReach {
			furthest = max(furthest, inst.Target)
		}
	}
}
