package unwind

import "github.com/fpstack/fpstack/internal/flow"

// leaveGeneratedCode steps by the frame pointer, which most generated code keeps.
// Where that leads nowhere, as in what LLVM compiles for PostgreSQL, it runs on to the returns.
func (w *Walker) leaveGeneratedCode(s *site) Verdict {
	if w.followFramePointer(false) == stepped {
		return stepped
	}
	end := w.end
	if end.Reason == NeedsRegister || end.Reason == NotCopied || w.looseSP {
		return ended
	}
	if !s.ranOn {
		s.ranOn = true
		if row, ok := flow.NewAnalyser(w.abi.model, w.generatedAround(s)).ToReturn(s.pc, s.exact); ok {
			s.toReturn = compile(&row, w.arch)
		}
	}
	if s.toReturn != nil && w.follow(s.toReturn, ViaAnalysis) == stepped {
		return stepped
	}
	w.end = end
	return ended
}

func (w *Walker) generatedAround(s *site) flow.Code {
	const reach = 16 << 10
	mapping := w.space.Map().Find(Frame{PC: s.pc, Exact: s.exact}.Address())
	start := s.pc - min(reach, s.pc-mapping.Start)
	return &flow.Generated{Start: start, Code: w.readLive(start, s.pc+min(reach, mapping.End-s.pc))}
}

// liveCode reads generated code, a stretch at a time.
func (w *Walker) liveCode() func(addr uint64) []byte {
	const stretch, longestInstruction = 256, 16
	var start uint64
	var code []byte
	return func(addr uint64) []byte {
		if addr < start || addr-start+longestInstruction > uint64(len(code)) {
			start, code = addr, w.readLive(addr, addr+stretch)
		}
		return code[addr-start:]
	}
}
