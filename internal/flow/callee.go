package flow

import (
	"slices"
	"strings"
)

// A callee is what is known of how a call comes back. Code after a call that
// never returns belongs to another path or another function, and so to another frame.
type callee struct {
	returns certainty
	pops    uint16
	// only is the registers that it changes, if we know them. i386 code calls a
	// function of two instructions to learn its own address, and ignores the convention.
	only uint64
}

type certainty uint8

const (
	presumably certainty = iota
	surely
	never
)

const maxCalleeDepth = 32

// afterCall says how the call at addr comes back.
func (a *Analyser) afterCall(call *Inst, addr uint64) callee {
	next, f := a.skipPadding(addr+uint64(call.Len)), a.function(addr)
	if a.noReturn[addr] || next == call.Target || next >= f.End {
		return callee{returns: never}
	}
	// Even a function that can return may be called where the compiler knows that it will not.
	const functionAlignment = 16
	c := a.target(call)
	if c.returns == never || f.Known {
		return c
	}
	doubtful := a.endsCodeElsewhere(call.Target)
	if doubtful {
		c.returns = presumably
	}
	if a.startsOtherCode(next) || doubtful && !a.comesToReturn(next) || next%functionAlignment == 0 && a.isEntry(next) {
		return callee{returns: never}
	}
	return c
}

func (a *Analyser) startsOtherCode(addr uint64) bool {
	return a.isCalled(addr) || a.startsColdPart(addr)
}

// endsCodeElsewhere reports whether some call of a function is the last instruction of its caller or of a cold part.
// Such a function returns or not by its arguments, as one that reports both warnings and errors does.
func (a *Analyser) endsCodeElsewhere(entry uint64) bool {
	const mostTried = 64 // the first calls are those in cold parts
	ends, known := a.endsCode[entry]
	if known || entry == 0 {
		return ends
	}
	links := a.linksInto(entry, entry+1)
	ends = slices.ContainsFunc(links[:min(len(links), mostTried)], func(l Link) bool {
		call := a.decode(l.From)
		return call != nil && call.Control == Call && a.startsOtherCode(a.skipPadding(l.From+uint64(call.Len)))
	})
	if len(a.endsCode) == maxKept {
		clear(a.endsCode)
	}
	a.endsCode[entry] = ends
	return ends
}

// comesToReturn reports whether the code at addr may reach a return, by which a run can tell if it belongs there.
func (a *Analyser) comesToReturn(addr uint64) bool { return a.local(addr).returns != never }

func (a *Analyser) skipPadding(addr uint64) uint64 {
	const most = 32
	for range most {
		inst := a.decode(addr)
		if inst == nil || inst.Control != Padding {
			break
		}
		addr += uint64(inst.Len)
	}
	return addr
}

// target says how the function that inst calls or jumps to comes back.
func (a *Analyser) target(inst *Inst) callee {
	word := inst.Through
	if inst.Target != 0 {
		var isStub bool
		word, isStub = a.stub(inst.Target)
		if !isStub {
			return a.local(inst.Target)
		}
	}
	if word != 0 && neverReturns(a.code.Import(word)) {
		return callee{returns: never}
	}
	return callee{}
}

func (a *Analyser) stub(addr uint64) (uint64, bool) {
	return a.model.Stub(a.code.Bytes(addr), addr, a.code.GOT())
}

func (a *Analyser) local(entry uint64) callee {
	c, ok := a.callees[entry]
	if !ok && a.depth < maxCalleeDepth {
		a.callees[entry] = callee{} // for recursion
		a.depth++
		c = a.findReturn(entry)
		a.depth--
		a.callees[entry] = c
		if a.budget <= 0 {
			delete(a.callees, entry)
		}
	}
	return c
}

// findReturn looks for a path from entry to a return. It looks past calls last,
// since each costs a search of its own.
func (a *Analyser) findReturn(entry uint64) callee {
	if first := a.decode(entry); first != nil && len(first.Moves) == 1 && first.Moves[0].Op == Load {
		if second := a.decode(entry + uint64(first.Len)); second != nil && second.Control == Return {
			return callee{surely, second.Pops, 1 << first.Moves[0].Reg}
		}
	}
	result := callee{returns: never}
	seen, paths, calls := map[uint64]bool{}, []uint64{entry}, []uint64(nil)
	for len(paths)+len(calls) > 0 {
		if len(paths) == 0 {
			// After a call from an empty frame, the rest of a function looks like a whole one.
			call := a.decode(calls[0])
			if !a.function(calls[0]).Known && a.target(call).returns == surely && !a.endsCodeElsewhere(call.Target) || a.afterCall(call, calls[0]).returns != never {
				paths = append(paths, calls[0]+uint64(call.Len))
			}
			calls = calls[1:]
			continue
		}
		addr := paths[len(paths)-1]
		paths = paths[:len(paths)-1]
		if seen[addr] {
			continue
		}
		seen[addr] = true
		inst := a.decode(addr)
		a.budget--
		if inst == nil || a.budget <= 0 {
			return callee{}
		}
		switch next := addr + uint64(inst.Len); inst.Control {
		case Return:
			return callee{returns: surely, pops: inst.Pops}
		case Trap:
		case Call:
			calls = append(calls, addr)
		case IndirectJump:
			if a.target(inst).returns != never {
				result = callee{}
			}
		case Jump:
			if _, isStub := a.stub(inst.Target); !isStub {
				paths = append(paths, inst.Target)
			} else if a.target(inst).returns != never {
				result = callee{}
			}
		case Branch, BranchIfEqual, BranchIfNotEqual:
			paths = append(paths, inst.Target, next)
		default:
			paths = append(paths, next)
		}
	}
	return result
}

// isTailCall reports whether a jump leaves its function for the start of another.
func (a *Analyser) isTailCall(from, to uint64) bool {
	if f := a.function(from); f.Known && f.Start <= to && to < f.End {
		return false
	}
	if _, isStub := a.stub(to); isStub {
		return true
	}
	f := a.function(to)
	return f.Known && f.Entry == to
}

// neverReturns knows the functions of the C and C++ libraries that are declared so.
func neverReturns(name string) bool {
	switch name {
	case "abort", "exit", "_exit", "_Exit", "quick_exit", "pthread_exit", "thrd_exit",
		"err", "errx", "verr", "verrx", "longjmp", "_longjmp", "siglongjmp", "__longjmp_chk",
		"__assert", "__assert_fail", "__assert_perror_fail", "__stack_chk_fail", "__chk_fail", "__fortify_fail",
		"__libc_start_main", "__pthread_unwind_next", "_Unwind_Resume", "_ZSt9terminatev",
		"__cxa_throw", "__cxa_rethrow", "__cxa_bad_cast", "__cxa_bad_typeid", "__cxa_pure_virtual",
		"__cxa_call_unexpected", "__cxa_throw_bad_array_new_length":
		return true
	}
	// std::__throw_length_error and its kin
	return strings.HasPrefix(name, "_ZSt") && strings.HasPrefix(strings.TrimLeft(name[4:], "0123456789"), "__throw_")
}
