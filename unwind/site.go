package unwind

import (
	"bytes"
	"slices"
	"strings"

	"github.com/fpstack/fpstack/regs"
	"github.com/fpstack/fpstack/symbols"
	"github.com/fpstack/fpstack/vmem"
)

// A framePC is a pc, and whether it is exact or a return address.
type framePC struct {
	pc    uint64
	exact bool
}

// A site is all that a walk needs to know about one pc, worked out once.
type site struct {
	framePC
	executable   bool
	afterCall    bool
	afterSyscall bool // by a few instructions at most; for an exact pc only
	thunk        bool // its caller may count on any register
	synthetic    bool // a return address that no call made: the start of a trampoline
	bottom       bool
	throw        throwStage
	forked       bool   // a new thread may be here, on its way to its first call
	cancellable  bool   // see supplyLink
	resolved     bool   // cfi and noCFI are set
	noCFI        Reason // why cfi is nil
	analysed     bool   // implied is set
	analysedFP   bool   // usesFP is set
	usesFP       bool   // in generated code
	cfi          *rule
	implied      *rule // by the instructions
	generated    *generatedFrame
	signal       *trampoline
	image        *symbols.Image
	module       *module
	// expires is the last walk that may use the site. Generated code can change.
	expires uint64
}

// generatedLife is the number of walks for which a return address in generated
// code is remembered. An exact pc there is read afresh for each walk.
const generatedLife = 64

// sites is a map with a direct-mapped cache in front, which is what warm walks hit.
type sites struct {
	recent [1 << 10]*site
	all    map[framePC]*site
	walk   uint64
	of     vmem.Map // the mappings that they are true of
}

// age counts a new walk, and forgets all if the space has been updated, which gives it a new Map.
func (s *sites) age(mappings vmem.Map) {
	if len(mappings) != len(s.of) || len(mappings) > 0 && &mappings[0] != &s.of[0] {
		*s = sites{of: mappings}
	}
	s.walk++
}

func (w *Walker) siteAt(pc uint64, exact bool) *site {
	at, sites := framePC{pc, exact}, &w.sites
	slot := &sites.recent[(pc^pc>>10)%uint64(len(sites.recent))]
	if s := *slot; s != nil && s.framePC == at && s.expires >= sites.walk {
		return s
	}
	s := sites.all[at]
	if s == nil || s.expires < sites.walk {
		if sites.all == nil || len(sites.all) == maxCached {
			sites.all = map[framePC]*site{}
		}
		s = w.newSite(at)
		sites.all[at] = s
	}
	*slot = s
	return s
}

func (w *Walker) newSite(at framePC) *site {
	s := &site{framePC: at, expires: ^uint64(0)}
	mapping := w.space.Map().Find(Frame{PC: at.pc, Exact: at.exact}.Address())
	s.executable = mapping != nil && mapping.Perm&vmem.Exec != 0
	if !s.executable {
		return s
	}
	s.image = w.space.Find(max(mapping.Start, min(at.pc, mapping.End-1)))
	if s.image == nil {
		s.expires = w.sites.walk
		if !at.exact {
			s.expires += generatedLife
		}
	} else {
		s.module = w.cache.module(s.image.Module, w.arch)
	}
	guard(func() { w.classify(s, mapping) })
	return s
}

// classify looks for a call before a site, and for the routines that we know by their bytes.
func (w *Walker) classify(s *site, mapping *vmem.Mapping) {
	before, after := w.codeAround(s, mapping)
	s.afterCall = w.abi.endsInCall(before)
	for i, t := range w.abi.signals {
		if (pattern{t.before, t.code}).matches(before, after) {
			s.signal, s.synthetic = &w.abi.signals[i], true
			return
		}
	}
	if s.exact {
		s.thunk = w.arch == regs.I386 && (isPCThunk(after) || isPCThunk(slices.Concat(before[max(len(before)-3, 0):], after)))
		s.afterSyscall = bytes.Contains(before, []byte(w.abi.syscall))
		s.bottom = slices.ContainsFunc(w.abi.threadStarts, func(start string) bool { return liesIn(before, after, start) })
	} else {
		s.synthetic = slices.ContainsFunc(w.abi.contextStarts, func(p pattern) bool {
			return (p.before != "" || !s.afterCall) && p.matches(before, after)
		})
		s.bottom = s.synthetic || matchesAny(strings.HasSuffix, before, w.abi.threadStarts)
	}
}

// liesIn reports whether the first byte of after is part of the pattern.
func liesIn(before, after []byte, pattern string) bool {
	for n := range min(len(pattern), len(before)+1) {
		if rest := len(pattern) - n; rest <= len(after) && string(after[:rest]) == pattern[n:] && string(before[len(before)-n:]) == pattern[:n] {
			return true
		}
	}
	return false
}

// isPCThunk recognises the function with which i386 code learns its own address: mov (%esp), %reg; ret.
func isPCThunk(code []byte) bool {
	return len(code) >= 4 && code[0] == 0x8b && code[1]&0xc7 == 0x04 && code[2] == 0x24 && code[3] == 0xc3
}

func matchesAny(match func(s, pattern string) bool, code []byte, patterns []string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool { return match(string(code), pattern) })
}

// codeAround returns the few bytes on each side of a site's pc.
func (w *Walker) codeAround(s *site, mapping *vmem.Mapping) (before, after []byte) {
	const reach = 24
	back := min(reach, s.pc-mapping.Start)
	var code []byte
	if s.image != nil {
		// A segment may start part of the way into its mapping.
		code = s.image.Bytes(s.pc - back - s.image.Bias)
		for back > 0 && uint64(len(code)) < back {
			back--
			code = s.image.Bytes(s.pc - back - s.image.Bias)
		}
	} else {
		code = w.readLive(s.pc-back, min(s.pc+reach, mapping.End))
	}
	if uint64(len(code)) < back {
		return nil, nil
	}
	return code[:back], code[back:min(len(code), int(back)+reach)]
}

// readLive reads the target as it is now, which only code may be.
func (w *Walker) readLive(start, end uint64) []byte {
	memory := w.space.Target().Memory
	if memory == nil {
		return nil
	}
	data := make([]byte, end-start)
	n, _ := memory.ReadAt(data, int64(start)) // a short read is the report
	return data[:n]
}

// resolve reads a site's CFI. That waits until no runtime has claimed the frame,
// as a Go program's would cost the inflating of its .debug_frame.
func (w *Walker) resolve(s *site) {
	s.resolved = true
	if s.image == nil || s.bottom {
		return
	}
	vaddr := Frame{PC: s.pc, Exact: s.exact}.Address() - s.image.Bias
	guard(func() {
		at := framePC{s.pc - s.image.Bias, s.exact}
		s.cfi, s.noCFI = s.module.cfiRule(vaddr)
		if s.cfi == nil {
			s.bottom = s.module.startsProgram(at)
		} else {
			s.bottom = s.cfi.outermost
			if s.cfi.throws {
				s.throw = s.module.throwStage(at)
			}
		}
		if s.afterSyscall && !s.bottom {
			w.classifyClone(s)
			s.cancellable = w.arch == regs.ARM64 && s.module.endsCancellable(at.pc)
		}
	})
}

// classifyClone looks for the instructions after clone's system call. Parent and child
// share them, and so any CFI, but the child's lead to a call from the bottom of its stack.
func (w *Walker) classifyClone(s *site) {
	returnAddresses, all := s.module.analyser().NextCalls(s.pc - s.image.Bias)
	code := s.image.Bytes(s.pc - s.image.Bias)
	for _, pc := range returnAddresses {
		if between := code[:min(pc+s.image.Bias-s.pc, uint64(len(code)), 64)]; bytes.Contains(between, []byte(w.abi.syscall)) {
			return // the call to clone is yet to come
		}
		next := w.siteAt(pc+s.image.Bias, false)
		if !next.resolved {
			w.resolve(next)
		}
		s.forked, all = s.forked || next.bottom, all && next.bottom
	}
	s.bottom = s.forked && all
}

// isNewThread reports whether the walk is at the child's side of a clone.
func (w *Walker) isNewThread(s *site) bool {
	if !s.forked {
		return false
	}
	result, known := w.regs.Get(w.arch.Result)
	return known && result == 0
}
