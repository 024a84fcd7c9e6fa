package flow

import (
	"slices"

	"github.com/fpstack/fpstack/internal/cfi"
	"github.com/fpstack/fpstack/regs"
)

// A value is an origin plus a constant. The zero value is unknown.
type value struct {
	origin
	offset int64
}

// An origin is a number that the analysis can name but does not know.
type origin struct {
	kind originKind
	reg  regs.Reg
	at   int32
}

type originKind uint8

const (
	unknown  originKind = iota
	constant            // zero
	initial             // reg, where the run began
	loaded              // the word that was at initial reg + at, where the run began
	moved               // the stack pointer after the instruction at address at realigned it, or made room for an array
)

func initialValue(r regs.Reg) value { return value{origin: origin{kind: initial, reg: r}} }

func (v value) plus(offset int64) value {
	if v.kind != unknown {
		v.offset += offset
	}
	return v
}

// A slot is a word of the stack whose content we follow.
type slot struct{ addr, content value }

const maxSlots = 48

// A state is what holds before an instruction, on every path found so far.
type state struct {
	regs [cfi.Columns]value
	// slots is shared between states, and so is never changed in place.
	slots []slot
	// trustedAt is the stack pointer at the last call, which may not have returned.
	trustedAt value
}

func initialState(arch *regs.Arch) *state {
	s := &state{}
	for r := range regs.Reg(len(arch.Names)) {
		s.regs[r] = initialValue(r)
	}
	return s
}

func (s *state) get(r regs.Reg) value {
	if r == regs.None {
		return value{origin: origin{kind: constant}}
	}
	return s.regs[r]
}

func (s *state) slot(addr value) (value, bool) {
	for _, known := range s.slots {
		if known.addr == addr {
			return known.content, true
		}
	}
	return value{}, false
}

func (s *state) load(addr value) value {
	if content, ok := s.slot(addr); ok {
		return content
	}
	if addr.kind == initial && addr.offset == int64(int32(addr.offset)) {
		return value{origin: origin{loaded, addr.reg, int32(addr.offset)}}
	}
	return value{}
}

// store records content if it is worth following, and otherwise only forgets what was there.
func (s *state) store(addr, content value, worthFollowing bool) {
	if _, ok := s.slot(addr); ok {
		s.dropSlots(func(old slot) bool { return old.addr == addr })
	}
	if worthFollowing && addr.kind != unknown && len(s.slots) < maxSlots {
		s.slots = append(slices.Clip(s.slots), slot{addr, content})
	}
}

func (s *state) dropSlots(drop func(slot) bool) (dropped bool) {
	dropped = slices.ContainsFunc(s.slots, drop)
	if dropped {
		s.slots = slices.DeleteFunc(slices.Clone(s.slots), drop)
	}
	return dropped
}

// meet keeps only what also holds in other, and reports whether that changed anything.
func (s *state) meet(other *state) (changed bool) {
	for r := range s.regs {
		if s.regs[r] != other.regs[r] && s.regs[r].kind != unknown {
			s.regs[r], changed = value{}, true
		}
	}
	if s.trustedAt.kind == unknown && other.trustedAt.kind != unknown {
		s.trustedAt, changed = other.trustedAt, true
	}
	return s.dropSlots(func(own slot) bool { return !slices.Contains(other.slots, own) }) || changed
}

// register finds a register from which v can be computed, trying the preferred ones first.
func (s *state) register(v value, preferred ...regs.Reg) (base regs.Reg, offset int64, ok bool) {
	for _, r := range preferred {
		if v.kind != unknown && s.regs[r].origin == v.origin {
			return r, v.offset - s.regs[r].offset, true
		}
	}
	return 0, 0, false
}
