package unwind

import "github.com/fpstack/fpstack/unwind/internal/flow"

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

// generatedCode is a stretch of generated code, taken for one function: a [flow.Code].
type generatedCode struct {
	start uint64
	code  []byte
}

func (w *Walker) generatedAround(s *site) *generatedCode {
	const reach = 16 << 10
	mapping := w.space.Map().Find(Frame{PC: s.pc, Exact: s.exact}.Address())
	start := s.pc - min(reach, s.pc-mapping.Start)
	return &generatedCode{start, w.readLive(start, s.pc+min(reach, mapping.End-s.pc))}
}

func (c *generatedCode) Bytes(addr uint64) []byte {
	return c.code[min(addr-c.start, uint64(len(c.code))):]
}

func (c *generatedCode) Span() (start, end uint64) { return c.start, c.start + uint64(len(c.code)) }

func (c *generatedCode) Function(uint64) flow.Extent {
	start, end := c.Span()
	return flow.Extent{Start: start, End: end, Known: true}
}

func (*generatedCode) Import(uint64) string { return "" }

func (*generatedCode) GOT() uint64 { return 0 }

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
