package interp

import (
	"github.com/fpstack/fpstack/internal/lang"
	"github.com/fpstack/fpstack/symbols"
	"github.com/fpstack/fpstack/unwind"
)

// An Activation is a call of a language that keeps a frame for its built-in functions too, as Ruby and PHP do.
type Activation struct {
	Call
	// EntersLoop says that an eval loop was entered to run it.
	EntersLoop bool
	// Builtin is the address of the native function that implements it, or 0.
	Builtin uint64
	// Elsewhere says that it runs on another native stack, as the callers of a fiber do.
	Elsewhere bool
}

// A Pairing splices activations among native frames. Those that entered a loop are paired with
// the loops by counting, and a built-in goes just outside the frame of its native function.
type Pairing struct {
	*Natives
	// Embedded says that the interpreter's file is an application, whose own functions must stay.
	Embedded bool

	functions *unwind.Cache
	starts    lang.Cache[codeAddress, uint64]
	hosts     []int
}

type codeAddress struct {
	module *symbols.Module
	vaddr  uint64
}

// Quiet stops the advice to get the interpreter's debug information, unless its own frames are wanted.
func (p *Pairing) Quiet(process *lang.Process) {
	if process.NoHint != nil && !p.Embedded && !process.Plumbing {
		process.NoHint(p.Module)
	}
}

// FunctionStart returns the start of the function at an address of a file, or 0. It needs no symbol.
func (p *Pairing) FunctionStart(module *symbols.Module, vaddr uint64) uint64 {
	key := codeAddress{module, vaddr}
	start, known := p.starts[key]
	if !known {
		if p.functions == nil {
			p.functions = unwind.NewCache()
		}
		start, _ = p.functions.FunctionStart(module, vaddr)
		p.starts.Put(key, start)
	}
	return start
}

// Splice inserts activations, innermost first, of which there must be one. loops is the indexes of
// the eval loops' frames, in order. The interpreter's generated code must be marked as plumbing
// beforehand. Splice reports false, and changes nothing, if the two stacks do not match.
func (p *Pairing) Splice(t *lang.Thread, process *lang.Process, loops []int, activations []Activation) bool {
	surplus := -len(loops)
	for _, a := range activations {
		if a.EntersLoop && !a.Elsewhere {
			surplus++
		}
	}
	// The two differ by one while a loop is being entered or left. A stack that ends early lacks the outer loops.
	whole := t.End.Reason == unwind.Root
	if surplus < -1 || surplus > 1 && whole {
		return false
	}
	if whole {
		surplus = 0
	}
	p.hosts = append(p.hosts[:0], make([]int, len(activations))...)
	host, afterBuiltin := len(t.Frames), false
	var caller uint64 // the native function of the last built-in
	for i := len(activations) - 1; i >= 0; i-- {
		a := &activations[i]
		nextLoop := -1
		if len(loops) > 0 {
			nextLoop = loops[len(loops)-1]
		}
		switch {
		case a.Elsewhere:
		case a.EntersLoop && surplus > 0:
			surplus--
		case a.EntersLoop && nextLoop >= 0:
			host, loops = nextLoop, loops[:len(loops)-1]
		case a.EntersLoop:
			host = p.innermostOwn(t.Frames, host)
		case a.Builtin != 0 && surplus <= 0:
			if own := p.frameOf(t.Frames, a.Builtin, host, nextLoop); own >= 0 {
				host = own + 1
			} else if afterBuiltin {
				host = p.pastCallee(t.Frames, caller, a.Builtin, host, nextLoop)
			}
		}
		caller, afterBuiltin = a.Builtin, a.Builtin != 0 && !a.Elsewhere
		p.hosts[i] = host
	}
	for i, a := range activations {
		call := lang.Frame{Site: a.Site, Record: a.Record}
		if p.hosts[i] < len(t.Frames) {
			call.Frame = t.Frames[p.hosts[i]].Frame
		}
		call.Via, call.Image = unwind.ViaRuntime, nil
		t.Insert(p.hosts[i], call)
	}
	p.markPlumbing(t, p.hosts[len(p.hosts)-1], process.Plumbing)
	p.hideCallers(t.Frames, host, caller)
	return true
}

func (p *Pairing) own(f *lang.Frame) bool { return p.Contains(f) || f.Plumbing }

func (p *Pairing) innermostOwn(frames []lang.Frame, host int) int {
	for i := range host {
		if p.own(&frames[i]) {
			return i
		}
	}
	return host
}

func inFileOf(f *lang.Frame, function uint64) bool {
	return f.Image != nil && function >= f.Image.Start && function < f.Image.End
}

func (p *Pairing) isFrameOf(f *lang.Frame, function uint64) bool {
	return inFileOf(f, function) && p.FunctionStart(f.Image.Module, f.Address()-f.Image.Bias) == function-f.Image.Bias
}

// frameOf returns the outermost frame of a native function between two others, or -1.
func (p *Pairing) frameOf(frames []lang.Frame, function uint64, outer, inner int) int {
	for i := outer - 1; i > inner; i-- {
		if p.isFrameOf(&frames[i], function) {
			return i
		}
	}
	return -1
}

// pastCallee finds the host of a built-in that another built-in has called, and whose own function has
// no frame: it is being entered or left, or has made a tail call. It lies inside the caller's library calls.
func (p *Pairing) pastCallee(frames []lang.Frame, caller, function uint64, outer, inner int) int {
	i := outer - 1
	for i > inner && p.own(&frames[i]) {
		i--
	}
	if i <= inner || inFileOf(&frames[i], function) && !inFileOf(&frames[i], caller) {
		return outer
	}
	for i > inner && !p.own(&frames[i]) {
		i--
	}
	if i <= inner {
		return outer
	}
	return i
}

// hideCallers marks the interpreter's frames outside the innermost activation: the language's own
// frames say all that they do. So does the name of a built-in for its function.
func (p *Pairing) hideCallers(frames []lang.Frame, host int, builtin uint64) {
	if p.Embedded {
		return
	}
	if host > 0 && p.isFrameOf(&frames[host-1], builtin) {
		host--
	}
	for i := host; i < len(frames); i++ {
		f := &frames[i]
		if name := p.PartOf(f).Symbol; p.Contains(f) && name != "main" && name != "_start" {
			f.Plumbing = true
		}
	}
}
