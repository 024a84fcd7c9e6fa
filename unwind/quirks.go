package unwind

import (
	"strings"

	"github.com/fpstack/fpstack/internal/cfi"
	"github.com/fpstack/fpstack/regs"
)

// row is fde.Row with two faults of glibc's assembly for arm64 put right.
func (m *module) row(fde *cfi.FDE, vaddr uint64) (cfi.Row, error) {
	if m.arch != regs.ARM64 {
		return fde.Row(vaddr)
	}
	// What is so at a function's entry is said only after its landing pad, as in _start.
	const nop, landingPad = "\x1f\x20\x03\xd5", "\x5f\x24\x03\xd5"
	if code := m.Bytes(vaddr); vaddr == fde.Start && vaddr+4 < fde.End && matchesAny(strings.HasPrefix, code[:min(len(code), 4)], []string{nop, landingPad}) {
		vaddr += 4
	}
	row, err := fde.Row(vaddr)
	// The lazy binder leaves out the pair that the PLT has pushed, so its return address lies above its frame.
	const pair = 16
	link := &row.Regs[m.arch.Link]
	if row.CFA.Kind != cfi.Value || row.CFA.Base != m.arch.SP || link.Kind != cfi.Stored || link.Base != cfi.FrameAddress || link.Offset != pair/2 {
		return row, err
	}
	for i := range row.Regs {
		row.Regs[i].Offset -= pair
	}
	row.CFA.Offset += pair
	if row.CFA.Offset == 0 { // it has been popped
		*link = cfi.Rule{}
	}
	return row, err
}
