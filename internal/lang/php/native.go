package php

import (
	"slices"
	"strings"

	"github.com/fpstack/fpstack/internal/flow"
	"github.com/fpstack/fpstack/internal/flow/models"
	"github.com/fpstack/fpstack/internal/lang"
	"github.com/fpstack/fpstack/internal/lang/interp"
	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/symbols"
)

// nativeCode tells the roles of native frames.
type nativeCode struct {
	interp.Pairing
	path   string
	loop   symbols.Symbol
	resume symbols.Symbol // of a generator
	// hybrid says that the handlers of instructions are labels within the loop, as when GCC has compiled it.
	// dispatch is then the first jump to one, where the loop's frame is complete.
	hybrid   bool
	dispatch uint64

	coldLoop   uint64 // where the loop's cold part starts; 0 if it has none
	coldSought bool
}

func newNativeCode(image *symbols.Image) *nativeCode {
	n := &nativeCode{path: image.Path}
	n.Embedded = !namedPHP(image.Path)
	n.Natives = &interp.Natives{Module: image.Module, Classify: n.classify}
	n.loop, _ = image.Exported("execute_ex")
	n.resume, _ = image.Exported("zend_generator_resume")
	const smallestHybrid = 4096 // a loop that calls its handlers is a few instructions
	if model := models.For(image.Arch()); model != nil && n.loop.Size > smallestHybrid {
		code := image.Bytes(n.loop.Addr)
		n.dispatch = firstIndirectJump(model, code[:min(uint64(len(code)), n.loop.Size)], n.loop.Addr)
		n.hybrid = n.dispatch != 0
	}
	return n
}

// firstIndirectJump returns the one that is nearest to a function's start, or 0.
func firstIndirectJump(model *flow.Model, code []byte, start uint64) uint64 {
	const maxInstructions = 1024
	seen := map[uint64]bool{}
	for queue := []uint64{start}; len(queue) > 0 && len(seen) < maxInstructions; queue = queue[1:] {
		pc := queue[0]
		inst, ok := model.Decode(code[min(pc-start, uint64(len(code))):], pc)
		if !ok || seen[pc] {
			continue
		}
		seen[pc] = true
		if inst.Control == flow.IndirectJump {
			return pc
		}
		if !inst.Ends() {
			queue = append(queue, pc+uint64(inst.Len))
		}
		if inst.Target != 0 && inst.Control != flow.Call {
			queue = append(queue, inst.Target)
		}
	}
	return 0
}

func (n *nativeCode) inLoop(vaddr uint64) bool { return vaddr-n.loop.Addr < n.loop.Size }

func (n *nativeCode) inColdLoop(vaddr uint64) bool {
	if !n.coldSought {
		n.coldSought = true
		if target, ok := interp.InColdPart(n.Module, n.loop); ok {
			n.coldLoop = n.FunctionStart(n.Module, target)
		}
	}
	return n.coldLoop != 0 && n.FunctionStart(n.Module, vaddr) == n.coldLoop
}

func (n *nativeCode) classify(vaddr uint64, symbol string) interp.Part {
	name, _, _ := strings.Cut(symbol, ".") // .cold, .isra.0, ...
	hasPrefix := func(prefix string) bool { return strings.HasPrefix(name, prefix) }
	switch {
	case n.inLoop(vaddr), name == n.loop.Name, name == "" && n.inColdLoop(vaddr):
		return interp.Part{Role: interp.Loop}
	case slices.ContainsFunc(plumbingPrefixes[:], hasPrefix), strings.Contains(name, "_SPEC"), name == "" && !n.Embedded:
		return interp.Part{Role: interp.Plumbing}
	case n.Embedded:
		return interp.Part{Symbol: name}
	}
	// The interpreter's own lines and inlined calls are plumbing too, and its DWARF would be most of a dump's time.
	return interp.Part{Symbol: name, Site: &lang.Site{Calls: []stack.Frame{{Function: name, Module: n.path, Lang: stack.Native}}}}
}

// Any name with _SPEC in it is plumbing too: it is the handler of an instruction.
var plumbingPrefixes = [...]string{
	"zend_execute", "execute_internal", "zend_call_", "zend_init_func", "zend_init_execute", "zend_vm_", "zend_fiber_", "zend_generator_",
	"jump_fcontext", "make_fcontext", "trampoline",
}
