package unwind

import (
	"hash/crc32"

	"github.com/fpstack/fpstack/internal/flow"
)

// A generatedFrame is what the code around a pc in generated code shows of its frame.
type generatedFrame struct {
	checksum uint32 // of that code
	toReturn *rule  // nil if the code could not be followed to a return
	// setsFP says that the code before it sets up a frame pointer, which is fp. It is sought only without toReturn.
	setsFP bool
	fp     flow.FramePointer
}

// leaveGeneratedCode steps by the frame pointer, which most generated code keeps, or by running on to the returns.
//
// In a function that keeps none, as those that LLVM compiles for PostgreSQL, the register may still
// point to a frame further out. To follow it would drop the frames in between, with no sign of that.
func (w *Walker) leaveGeneratedCode(s *site) Verdict {
	fp, ok := w.register(w.arch.FP)
	if !ok {
		return ended
	}
	if !s.analysedFP {
		s.analysedFP, s.usesFP = true, flow.UsesFramePointer(w.abi.model, w.liveCode(), s.pc)
	}
	if !s.usesFP {
		switch g := w.generatedFrame(s); {
		case g.toReturn == nil && !w.ownsFramePointer(g, fp):
			return w.stop(NoUnwindInfo, s.pc)
		case g.toReturn != nil && w.endsBefore(g.toReturn, fp):
			if verdict := w.follow(g.toReturn, ViaAnalysis); verdict == stepped || w.looseSP || w.end.Reason == NotCopied {
				return verdict
			}
		}
	}
	if w.followFramePointer(false) == stepped {
		return stepped
	}
	end := w.end
	if end.Reason == NotCopied || w.looseSP {
		return ended
	}
	if r := w.generatedFrame(s).toReturn; r != nil && w.follow(r, ViaAnalysis) == stepped {
		return stepped
	}
	w.end = end
	return ended
}

// ownsFramePointer reports whether fp is where the function's own code has put it.
func (w *Walker) ownsFramePointer(g *generatedFrame, fp uint64) bool {
	return g.setsFP && (w.looseSP || !g.fp.Sized || fp == w.frame.SP+uint64(g.fp.AboveSP))
}

// endsBefore reports whether the frame that a rule describes does not hold the frame record at fp.
func (w *Walker) endsBefore(r *rule, fp uint64) bool {
	if w.looseSP {
		return r.fromSP && r.keep&(1<<w.arch.FP) != 0
	}
	return r.fromSP && w.frame.SP+uint64(r.cfa.Offset) < fp+uint64(w.abi.record.callerSP)
}

// generatedFrame analyses the code around a site, unless that is as it was the last time.
func (w *Walker) generatedFrame(s *site) *generatedFrame {
	const reach = 16 << 10
	if s.generated != nil {
		return s.generated
	}
	mapping := w.space.Map().Find(Frame{PC: s.pc, Exact: s.exact}.Address())
	start := s.pc - min(reach, s.pc-mapping.Start)
	code := w.readLive(start, s.pc+min(reach, mapping.End-s.pc))
	checksum := crc32.ChecksumIEEE(code)
	s.generated = w.generated[s.framePC]
	if s.generated != nil && s.generated.checksum == checksum {
		return s.generated
	}
	s.generated = &generatedFrame{checksum: checksum}
	analyser := flow.NewAnalyser(w.abi.model, &flow.Generated{Start: start, Code: code})
	if row, ok := analyser.ToReturn(s.pc, s.exact); ok {
		s.generated.toReturn = compile(&row, w.arch)
	} else {
		s.generated.fp, s.generated.setsFP = analyser.FramePointerAt(s.pc, s.exact)
	}
	if w.generated == nil || len(w.generated) == maxCached {
		w.generated = map[framePC]*generatedFrame{}
	}
	w.generated[s.framePC] = s.generated
	return s.generated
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
