package unwind

import (
	"testing"

	"github.com/fpstack/fpstack/internal/cfi"
	"github.com/fpstack/fpstack/internal/flow"
	"github.com/fpstack/fpstack/internal/testprog"
	"github.com/fpstack/fpstack/regs"
)

var allArchs = [...]*regs.Arch{regs.AMD64, regs.I386, regs.ARM64, regs.Loong64}

// anyFrame answers every question of an expression.
type anyFrame struct{}

func (anyFrame) Register(reg regs.Reg) (uint64, bool)   { return uint64(reg) << 8, reg != regs.None }
func (anyFrame) Load(addr uint64, _ int) (uint64, bool) { return ^addr, addr%3 != 1 }

func FuzzCFI(f *testing.F) {
	m := openModule(f, testprog.C(f, "unwind/steps/work.c", "-Wl,--eh-frame-hdr"))
	header, headerAddr := m.Section(".eh_frame_hdr")
	frames, framesAddr := m.Section(".eh_frame")
	debug, _ := openModule(f, testprog.C(f, "unwind/steps/work.c", "-fno-asynchronous-unwind-tables", "-fno-unwind-tables")).Section(".debug_frame")
	f.Add(header, frames, uint8(0))
	f.Add(header[:8], frames[:200], uint8(1))
	f.Add([]byte{}, debug, uint8(0))
	f.Fuzz(func(t *testing.T, header, frames []byte, archIndex uint8) {
		arch := allArchs[int(archIndex)%len(allArchs)]
		cfi.Evaluate(header, arch.WordSize, anyFrame{}, 1)
		for _, table := range []*cfi.Table{
			cfi.FromHeader(header, headerAddr, arch.WordSize, func(uint64) []byte { return frames }),
			cfi.FromEHFrame(frames, framesAddr, arch.WordSize), cfi.FromDebugFrame(frames, arch.WordSize),
		} {
			for addr, tries := uint64(1), 0; table != nil && tries < 64; tries++ {
				fde, ok := table.Find(addr)
				if !ok {
					_, addr = table.Gap(addr)
					continue
				}
				if addr < fde.Start || addr >= fde.End {
					t.Fatalf("%#x is not in %#x..%#x", addr, fde.Start, fde.End)
				}
				if row, err := fde.Row(fde.End - 1); err == nil {
					compile(&row, arch)
					cfi.Evaluate(row.CFA.Expr, arch.WordSize, anyFrame{})
				}
				addr = fde.End
			}
		}
	})
}

// looseCode is bytes at address looseStart, as one function or with no symbols.
type looseCode struct {
	*flow.Generated
	known bool
}

const looseStart = 0x1000

func loose(code []byte, known bool) looseCode {
	return looseCode{&flow.Generated{Start: looseStart, Code: code}, known}
}

func (c looseCode) Function(uint64) (f flow.Extent) {
	if f.Start, f.End = c.Span(); c.known {
		f.Known, f.Entry = true, f.Start
	}
	return f
}

func FuzzAnalysis(f *testing.F) {
	m := openModule(f, testprog.C(f, "unwind/steps/work.c", "-Wl,--eh-frame-hdr"))
	for fde := range m.fdes {
		f.Add(m.Bytes(fde.Start)[:fde.End-fde.Start], uint16(fde.End-fde.Start)/2, uint8(fde.Start>>4))
	}
	f.Fuzz(func(t *testing.T, code []byte, offset uint16, settings uint8) {
		arch := allArchs[int(settings>>2)%len(allArchs)]
		model := abiOf(arch).model
		text, pc := loose(code, settings&1 != 0), looseStart+uint64(offset)
		analyser := flow.NewAnalyser(model, text)
		analyser.Starts(looseStart, pc, true)
		analyser.MustJump(pc)
		analyser.NextCalls(pc)
		analyser.TailCalls(looseStart)
		analyser.ToReturn(pc, settings&2 != 0)
		flow.Frameless(model, text.Bytes, pc)
		if row, ok := analyser.Row(pc, settings&2 != 0); ok && compile(&row, arch).outermost {
			t.Errorf("analysis claims the bottom of a stack: %+v", row)
		}
	})
}
