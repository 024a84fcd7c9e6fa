package hotspot

import (
	"github.com/fpstack/fpstack/internal/flow"
	"github.com/fpstack/fpstack/internal/lang"
	"github.com/fpstack/fpstack/internal/stack"
)

// maxInlined bounds the calls in one compiled frame. The compilers stop at 15, or at 100 for method handles.
const maxInlined = 256

// A scopeDesc is one call in progress in a compiled frame. Offsets are into the nmethod's scopes.
type scopeDesc struct {
	sender   uint32 // noScope if it is the outermost
	method   uint64
	bci      int
	monitors uint32 // noScope if it holds none
}

func (v *vm) readScope(n *nmethod, offset uint32) (scopeDesc, bool) {
	const fields = 6
	s := v.streamAt(n.scopes+uint64(offset), fields*longestUnsigned5)
	d := scopeDesc{sender: s.next()}
	index := s.next()
	d.bci = int(s.next()) - 1
	s.next() // locals
	s.next() // expressions
	d.monitors = s.next()
	method, ok := v.memory.Word(n.metadata + uint64(index-1)*word)
	d.method = method
	return d, ok && !s.failed && index > 0
}

// compiledSite returns the calls of a scope, or nil.
func (v *vm) compiledSite(n *nmethod, scope uint32) *lang.Site {
	if site := n.sites[scope]; site != nil {
		return site
	}
	var calls []stack.Frame
	for d := (scopeDesc{sender: scope, method: n.method, bci: noBCI}); len(calls) == 0 || d.sender != noScope; {
		ok := true
		if d.sender != noScope {
			d, ok = v.readScope(n, d.sender)
		}
		if !ok || len(calls) == maxInlined {
			return nil
		}
		if d.monitors != noScope {
			n.locking.Put(scope, true)
		}
		m := v.method(d.method)
		if m == nil {
			return nil
		}
		call := m.call(d.bci)
		call.Inlined = d.sender != noScope
		calls = append(calls, call)
	}
	n.sites[scope] = v.site(calls...)
	return n.sites[scope]
}

// leafCallSite returns the calls for a return address from a C function that cannot reach a safepoint, and so has
// no pcDesc. The inlined methods of a site near it may make no such call, so only the compiled method is kept.
func (v *vm) leafCallSite(near *lang.Site) *lang.Site {
	method := near.Calls[len(near.Calls)-1]
	method.Line = 0
	return v.site(stack.Frame{Function: lang.OwnOrInlined, Lang: stack.Java, Inlined: true}, method)
}

// scopeNear returns the scope for a pc that may have no pcDesc: that of the next one which the code comes to.
//
// The next one by address would often be of a cold path, far from the pc in the source. But the checks
// that branch to such paths are all over compiled code, and each path's pcDesc says where its check is.
func (v *vm) scopeNear(b *codeBlob, pc uint64) uint32 {
	if pc < b.frameComplete {
		return noScope
	}
	if v.debugNonSafepoints { // each pcDesc then ends a run of instructions that have its scope
		scope, _ := b.scopeBetween(pc, b.codeEnd)
		return scope
	}
	scope, ok := b.nmethod.nearby[pc]
	if !ok {
		const reach = 256
		scope = b.nmethod.nearby.Put(pc, v.nextScope(b, pc, reach, true))
		v.holdBlobBytes(4 * word)
	}
	return scope
}

// nextScope follows the likely path for so many instructions. Unless told to branch, it gives up at a branch.
func (v *vm) nextScope(b *codeBlob, pc uint64, reach int, branch bool) uint32 {
	const coldPath = 24
	if scope, ok := b.scopeAt(pc); ok && branch {
		return scope
	}
	looped := map[uint64]bool{}
	for ; reach > 0 && b.holds(pc); reach-- {
		inst := v.decode(b, pc)
		if inst == nil {
			break
		}
		next := pc + uint64(inst.Len)
		if scope, ok := b.scopeBetween(pc+1, next); ok {
			return scope
		}
		switch {
		case inst.Control == flow.Jump:
			next = inst.Target
		case inst.Ends(), isBranch(inst) && !branch:
			return noScope
		case isBranch(inst) && inst.Target > pc:
			if scope := v.nextScope(b, inst.Target, coldPath, false); scope != noScope {
				return scope
			}
		case isBranch(inst) && !looped[pc]:
			looped[pc], next = true, inst.Target
		}
		pc = next
	}
	return noScope
}

func isBranch(inst *flow.Inst) bool {
	return inst.Control == flow.Branch || inst.Control == flow.BranchIfEqual || inst.Control == flow.BranchIfNotEqual
}
