package unwind

import (
	"debug/elf"

	"github.com/fpstack/fpstack/internal/cfi"
	"github.com/fpstack/fpstack/internal/flow"
	"github.com/fpstack/fpstack/internal/flow/models"
)

// followCFI steps by call frame information. It falls back on analysis where the CFI needs
// a register that is unknown, or leads to no return address, as that of hand-written code can.
func (w *Walker) followCFI(s *site) Verdict {
	if w.abi.bareEpilogues && s.exact && w.options.Method == Auto {
		if r := w.analyse(s); r != nil && w.follow(r, ViaAnalysis) == stepped {
			return stepped
		}
	}
	if w.follow(s.cfi, ViaCFI) == stepped {
		return stepped
	}
	end := w.end
	if w.options.Method != Auto || w.looseSP || end.Reason == NotCopied {
		return ended
	}
	r := w.analyse(s)
	if r != nil && w.follow(r, ViaAnalysis) == stepped {
		return stepped
	}
	if end.Reason != NeedsRegister {
		w.end = end
	}
	return ended
}

// followCode steps out of code that has no call frame information.
func (w *Walker) followCode(s *site) Verdict {
	if r := w.analyse(s); r != nil {
		return w.follow(r, ViaAnalysis)
	}
	if s.image == nil {
		return w.leaveGeneratedCode(s)
	}
	return w.stop(s.noCFI, s.pc)
}

// analyse returns the rule that a site's instructions imply, or nil.
func (w *Walker) analyse(s *site) *rule {
	if s.analysed {
		return s.implied
	}
	s.analysed = true
	if s.image != nil {
		guard(func() { s.implied = s.module.impliedRule(framePC{s.pc - s.image.Bias, s.exact}) })
	} else if s.exact {
		if row, ok := flow.Frameless(w.abi.model, w.liveCode(), s.pc); ok {
			s.implied = compile(&row, w.arch)
		}
	}
	return s.implied
}

func (m *module) impliedRule(at framePC) *rule {
	r, known := m.implied[at]
	if !known {
		var row cfi.Row
		row, known = m.analyser().Row(at.pc, at.exact)
		if known {
			r = compile(&row, m.arch)
		}
		if len(m.implied) == maxCached {
			clear(m.implied)
		}
		m.implied[at] = r
	}
	return r
}

// startsProgram reports whether a pc is in the routine at the module's entry point.
func (m *module) startsProgram(at framePC) bool {
	return m.Entry() != 0 && m.analyser().Starts(m.Entry(), at.pc, at.exact) && !m.isLibrary()
}

// isLibrary reports whether the module needs others, but names no loader for them.
// Older linkers give a library an entry point all the same: whatever code comes first.
func (m *module) isLibrary() bool {
	loader, _ := m.Section(".interp")
	dynamic, _ := m.Section(".dynamic")
	for size := 2 * m.arch.WordSize; len(loader) == 0 && len(dynamic) >= size; dynamic = dynamic[size:] {
		if m.arch.Word(dynamic) == uint64(elf.DT_NEEDED) {
			return true
		}
	}
	return false
}

func (m *module) analyser() *flow.Analyser {
	if m.flow == nil {
		m.flow = flow.NewAnalyser(models.For(m.arch), &moduleCode{module: m})
	}
	return m.flow
}
