package vars

import (
	"debug/dwarf"
	"encoding/binary"
	"slices"
	"strings"

	"github.com/fpstack/fpstack/internal/debuginfo"
	"github.com/fpstack/fpstack/internal/elfview"
	"github.com/fpstack/fpstack/internal/flow"
	"github.com/fpstack/fpstack/regs"
)

// Rust's locks do not record their holders, but a holder has a guard, which points to the lock.
// A variable stays in scope after its guard has been dropped or moved, and DWARF does not say
// so. A guard therefore counts only if no call so far in its scope has taken one of its type.

// maxGuardedCode bounds the code that is searched for one guard.
const maxGuardedCode = 256 << 10

// A Guard is a live guard of a Mutex or an RwLock of Rust's standard library.
type Guard struct {
	Lock   uint64 // the address of the lock's state
	Shared bool   // it is for reading
}

// Guards returns those in a thread's frames of the locks that are awaited.
func (t *Thread) Guards(awaited []uint64) (guards []Guard) {
	passed := map[string]bool{} // the types of those that inner calls have as arguments
	_ = elfview.Guard(func() {  // a file that is cut short just gives fewer
		for _, f := range t.innermost {
			s := t.scopeOf(f)
			for depth, l := range slices.Backward(s.levels) {
				for _, e := range slices.Concat(l.args, l.locals) {
					name := e.underlying().name()
					if !isGuard(name) || passed[name] || strings.Contains(l.call.raw.SourceName(), "::Condvar") {
						continue
					}
					s.steps = maxSteps
					if lock := s.lockOf(e, l, awaited); slices.Contains(awaited, lock) && !s.mayHaveGivenUp(e, l, depth) {
						guards = append(guards, Guard{lock, strings.HasPrefix(name, "RwLockReadGuard<")})
					}
				}
				for _, e := range l.args {
					passed[e.underlying().name()] = true
				}
			}
		}
	})
	return guards
}

func isGuard(typeName string) bool {
	base, _, _ := strings.Cut(typeName, "<")
	return base == "MutexGuard" || base == "RwLockReadGuard" || base == "RwLockWriteGuard"
}

// member returns the first of a structure's members that has one of the names, and its offset.
func (e *entry) member(names ...string) (*entry, uint64) {
	for _, m := range e.children() {
		if offset, fixed := memberOffset(m); m.tag == dwarf.TagMember && fixed && slices.Contains(names, m.name()) {
			return m, offset
		}
	}
	return nil, 0
}

// lockOf returns the address of the state of a guard's lock, or zero.
func (s *scope) lockOf(guard *entry, l *level, awaited []uint64) uint64 {
	pointer, at := guard.underlying().member("lock", "inner_lock")
	lock := pointer.underlying().underlying()
	inner, offset := lock.member("inner")
	if inner != nil {
		lock = inner.underlying()
	}
	state, more := lock.member("futex", "state")
	if state == nil {
		return 0
	}
	data, err := s.locationOf(guard).read(s.memory, at, uint64(s.wordSize()))
	if err != nil {
		return s.staticLockOf(guard, l, awaited)
	}
	return littleEndian(data) + offset + more
}

// staticLockOf serves optimised code, where the guard of a static has no pointer, since that is
// a constant. The call that locked it is inlined on the guard's line, and has the address in an instruction.
func (s *scope) staticLockOf(guard *entry, l *level, awaited []uint64) (found uint64) {
	if s.frame.regs.Arch != regs.AMD64 {
		return 0
	}
	line, _ := guard.number(dwarf.AttrDeclLine)
	var locking []*entry
	for _, call := range inlinedIn(l.call, 0) {
		method, _, _ := strings.Cut(call.name(), "<")
		if at, _ := call.number(dwarf.AttrCallLine); at == line && slices.Contains([]string{"lock", "read", "write"}, method) {
			locking = append(locking, call)
		}
	}
	if len(locking) != 1 || !strings.Contains(locking[0].underlying().name(), "::"+guard.underlying().name()) {
		return 0
	}
	s.eachByte(locking[0], func(vaddr uint64, code []byte) {
		if len(code) >= 4 { // a displacement from the next instruction
			if addr := s.frame.Image.Bias + vaddr + 4 + uint64(int32(binary.LittleEndian.Uint32(code))); slices.Contains(awaited, addr) {
				found = addr
			}
		}
	})
	return found
}

// inlinedIn returns the calls that are inlined in a function's own blocks.
func inlinedIn(block *entry, depth int) (calls []*entry) {
	for _, e := range block.children() {
		if e.tag == dwarf.TagInlinedSubroutine {
			calls = append(calls, e)
		} else if e.tag == dwarf.TagLexDwarfBlock && depth < maxBlocks {
			calls = append(calls, inlinedIn(e, depth+1)...)
		}
	}
	return calls
}

// eachByte visits an entry's code from each of its bytes on, and reports whether that was all of it.
func (s *scope) eachByte(e *entry, visit func(vaddr uint64, code []byte)) bool {
	left := uint64(maxGuardedCode)
	for _, r := range e.ranges() {
		code := s.frame.Image.Bytes(r[0])
		if r[1]-r[0] > min(left, uint64(len(code))) {
			return false
		}
		left -= r[1] - r[0]
		for i := range r[1] - r[0] {
			visit(r[0]+i, code[i:])
		}
	}
	return true
}

// mayHaveGivenUp reports whether a call between a guard's line and the frame's takes or drops a guard of its type.
func (s *scope) mayHaveGivenUp(guard *entry, l *level, depth int) bool {
	data := debuginfo.Of(s.frame.Image.Module)
	lineAt := func(vaddr uint64) (line uint64, own bool) {
		calls := data.CallsAt(vaddr)
		if len(calls) <= depth {
			return 0, false
		}
		return uint64(calls[len(calls)-1-depth].Line), len(calls) == depth+1
	}
	first, _ := guard.number(dwarf.AttrDeclLine)
	last, _ := lineAt(s.vaddr)
	name, givenUp := guard.underlying().name(), last < first
	consider := func(callee *entry, line uint64) {
		// The optimiser gives line zero to a call that it has merged with another.
		givenUp = givenUp || (line == 0 || first <= line && line <= last) && takes(callee, name)
	}
	for _, call := range inlinedIn(l.call, 0) {
		line, _ := call.number(dwarf.AttrCallLine)
		consider(call, line)
	}
	whole := s.eachByte(l.call, func(vaddr uint64, code []byte) {
		if target := flow.DirectCall(s.frame.regs.Arch, code, vaddr); target != 0 {
			if callee := s.reader.pool.entry(data.FunctionAt(target)); callee.start() == target {
				if line, own := lineAt(vaddr); own {
					consider(callee, line)
				}
			}
		}
	})
	return givenUp || !whole
}

// takes reports whether a function drops a guard of some type, or takes one by value and gives none back.
func takes(function *entry, guard string) bool {
	has := func(name string) bool { return strings.Contains(name, guard) }
	if dropped, ok := strings.CutPrefix(function.name(), "drop_in_place<"); ok {
		return has(dropped) && !strings.Contains(dropped, "PoisonError<") // unwrap drops that as it panics
	}
	return !has(function.underlying().name()) && slices.ContainsFunc(withOmitted(function), func(e *entry) bool {
		kind := e.underlying()
		return e.tag == dwarf.TagFormalParameter && kind != nil && indirection(kind.tag) == "" && has(kind.name())
	})
}
