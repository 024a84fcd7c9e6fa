// Package node puts the JavaScript frames of Node.js among the native ones.
//
// V8 runs JavaScript on the thread's own stack, in frames chained by the frame
// pointer. Below the saved frame pointer lies either an even marker, for a frame
// of V8's own, or a context, a JSFunction and, if the function is not optimised,
// its BytecodeArray. The pc is in one of two kinds of code:
//
//   - A builtin, which is part of the ELF file but has no call frame information.
//     The interpreter is made of these, and keeps its position in the frame.
//   - An InstructionStream on the heap, whose header points to a Code object. That
//     has a table from instructions to bytecode (baseline), or to positions in the
//     source and the calls inlined there (Maglev and TurboFan).
//
// Both lead to a SharedFunctionInfo, which has the name and the Script.
//
// The heap is read after the thread has moved on, and the collector moves objects
// and reuses their addresses. So each object's type is checked, and nothing is
// remembered under an address alone. What a frame leads to is believed only if two
// objects agree on it, or if it was the same before the capture as after.
package node

import (
	"fmt"
	"path"
	"strings"

	"github.com/fpstack/fpstack/internal/lang"
	"github.com/fpstack/fpstack/symbols"
	"github.com/fpstack/fpstack/unwind"
)

type runtime struct {
	lang.Base
	process *lang.Process
	*layout
	machine  *machine
	builtins *builtins
	heap     heap

	scripts   lang.Cache[scriptKey, *script]
	functions lang.Cache[functionKey, *function]
	owners    lang.Cache[ref, ref]       // a BytecodeArray's SharedFunctionInfo, when last seen
	streams   lang.Cache[uint64, uint64] // where the code around a pc began, when last seen
	codes     lang.Cache[codeKey, *code]
	sites     lang.Cache[string, *lang.Site]

	closures lang.Cache[ref, sighting] // of those that name a frame by themselves
	captures int

	mapBytes int // read for source maps so far
}

// unreadable is a V8 that we do not know. It has no JavaScript frames, but steps through
// the builtins, whose instructions are all that it takes, to the native frames beyond.
type unreadable struct {
	lang.Base
	builtins *builtins
}

// Stepper implements [lang.Runtime].
func (u unreadable) Stepper() unwind.Stepper { return u }

// Prepare implements [lang.Runtime].
func (r *runtime) Prepare(int) { r.captures++ }

// Stepper implements [lang.Runtime].
func (r *runtime) Stepper() unwind.Stepper { return r }

// Frames implements [lang.Runtime].
func (u unreadable) Frames(t *lang.Thread) {
	for i := 0; i < len(t.Frames) && u.builtins != nil; i++ {
		if vaddr, ok := u.builtins.locate(t.Frames[i].Address()); ok {
			t.Frames[i] = u.builtins.named(t.Frames[i], vaddr)
		}
	}
}

// Detect implements [lang.Detector].
func Detect(p *lang.Process) lang.Runtime {
	image := findV8(p.Space)
	if image == nil {
		return nil
	}
	found := lang.OfFile(p, image.Module, func() *v8Symbols { return scanSymbols(image) })
	machine := machineOf(p.Arch)
	if machine == nil {
		p.Warn("no JavaScript frames: V8 cannot be read on " + p.Arch.Name)
		return unreadable{}
	}
	builtins := newBuiltins(p, image, machine, found)
	layout, err := newLayout(found.constants)
	if err != nil {
		p.Warn(fmt.Sprintf("no JavaScript frames: %v", err))
		return unreadable{builtins: builtins}
	}
	if len(found.builtins) == 0 {
		p.Warn(fmt.Sprintf("%s is stripped, so some JavaScript frames lack their line and inlined calls; install its debug symbols", image.Path))
	}
	return &runtime{
		process: p, layout: layout, machine: machine, builtins: builtins,
		heap: newHeap(p, layout),
	}
}

// findV8 returns libnode if it is mapped, else the executable, if that has V8's metadata.
func findV8(space *symbols.Space) *symbols.Image {
	image := space.Main()
	for _, m := range space.Map() {
		if m.Offset == 0 && strings.HasPrefix(path.Base(m.Path), "libnode.so") {
			image = space.Find(m.Start)
			break
		}
	}
	if image == nil {
		return nil
	}
	// Only a static build does not export it, and searching every program's full table would be slow.
	lookup := image.Exported
	if strings.HasPrefix(path.Base(image.Path), "node") {
		lookup = image.Lookup
	}
	if _, ok := lookup(metadataPrefix + "SmiTag"); !ok {
		return nil
	}
	return image
}
