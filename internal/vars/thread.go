package vars

import (
	"cmp"

	"github.com/fpstack/fpstack/internal/elfview"
	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/regs"
	"github.com/fpstack/fpstack/unwind"
	"github.com/fpstack/fpstack/vmem"
)

// A frame is a physical frame, with what locates its variables.
type frame struct {
	unwind.Frame
	regs regs.Set
	cfa  uint64 // 0 if unknown
	// vectors is the NT_PRFPREG set (on i386, NT_PRXFPREG) of an innermost frame; else nil.
	vectors []byte
	// clobbered says that no register is left of it, as in Go once it has called anything.
	clobbered bool
	caller    *frame // its call site may tell the arguments that this frame has overwritten
}

// A Thread reads the variables of one stack.
type Thread struct {
	// WantedRegister says that a variable has no value since the capture lacks a register.
	WantedRegister bool

	steps     int // that are left
	reader    *Reader
	frozen    vmem.Frozen
	frames    map[frameKey]*frame
	innermost []*frame // the first of them, in order
}

type frameKey struct{ pc, sp uint64 }

// Thread takes the frames of a walk that has just been started in frozen memory.
// vectors is the thread's floating-point registers as the kernel lays them out, or nil.
func (r *Reader) Thread(walk *unwind.Walker, frozen vmem.Frozen, vectors []byte) *Thread {
	t := &Thread{reader: r, steps: maxThreadSteps, frozen: frozen, frames: map[frameKey]*frame{}}
	var callee *frame
	var outermost [endFrames]frameKey
	for depth := 0; walk.Next() && walk.Frame().Via != unwind.ViaGuess; depth++ {
		f := &frame{Frame: walk.Frame(), regs: *walk.Regs()}
		arch := f.regs.Arch
		switch {
		case callee == nil:
			f.vectors = vectors
		case f.Via == unwind.ViaCFI, f.Via == unwind.ViaAnalysis:
			callee.cfa, callee.caller = f.SP, f
		case f.Via == unwind.ViaFramePointer && arch.Link != regs.None:
			f.regs.Forget(arch.SP) // a frame record there does not tell where its frame ends
		}
		key := frameKey{f.PC, f.SP}
		if depth < endFrames {
			t.innermost = append(t.innermost, f)
		} else {
			slot := &outermost[depth%endFrames]
			delete(t.frames, *slot)
			*slot = key
		}
		if depth == endFrames+maxCallers {
			callee.caller = nil // or the innermost frames would keep all the others in memory
		}
		t.frames[key], callee = f, f
	}
	return t
}

// Fill adds the variables of a frame of the walk to its calls, which are named and
// innermost first. Code with no DWARF has none. The error says why DWARF could not be used.
func (t *Thread) Fill(calls []stack.Frame, physical unwind.Frame) error {
	f := t.frames[frameKey{physical.PC, physical.SP}]
	if f == nil || f.Image == nil {
		return nil
	}
	var err error
	fault := elfview.Guard(func() {
		s := t.scopeOf(f)
		levels := s.levels
		if len(levels) != len(calls) { // they were named from a symbol table, which has no inlined calls
			levels = levels[:min(len(levels), 1)]
		}
		for i, l := range levels {
			if !t.fill(s, &calls[len(calls)-1-i], l) {
				err = errLimit
				return
			}
		}
	})
	return cmp.Or(fault, err)
}

func (t *Thread) scopeOf(f *frame) *scope {
	return &scope{reader: t.reader, frame: f, site: t.reader.siteOf(f), memory: t.memoryAt(f.SP)}
}

func (t *Thread) memoryAt(sp uint64) *memory {
	from := &memory{stack: t.frozen, rest: t.reader.Memory, mapped: t.reader.Space.Map()}
	if m := from.mapped.Find(sp); m != nil {
		from.stackStart, from.stackEnd = sp-uint64(t.reader.Space.Target().Arch.RedZone), m.End
		if m.Path == "[stack]" {
			from.stackStart = m.Start
		}
	}
	return from
}
