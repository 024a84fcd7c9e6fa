package session

import (
	"io"

	"github.com/fpstack/fpstack/internal/elfview"
	"github.com/fpstack/fpstack/internal/lang"
	"github.com/fpstack/fpstack/internal/vars"
	"github.com/fpstack/fpstack/regs"
	"github.com/fpstack/fpstack/symbols"
	"github.com/fpstack/fpstack/unwind"
	"github.com/fpstack/fpstack/vmem"
)

const (
	// maxFrames bounds one stack, and all those of a process's dump together: each frame costs some 300 bytes.
	maxFrames = 1 << 21
	// minFrames is what a stack may still have when the others have used that up.
	minFrames = 1 << 10
)

// A program is one address space, live or in a core, with all that it takes to unwind in it.
type program struct {
	*session
	lang.Process
	walker       *unwind.Walker
	runtimes     [len(detectors)]lang.Runtime // nil where absent
	frames       []lang.Frame                 // the array that walks reuse
	woven        lang.Thread
	dumpedFrames int  // how much of maxFrames a dump has used
	nativeOnly   bool // the runtimes have been given up
	warnings     lines
	values       *vars.Reader // nil until it is needed
	// capturers are picked out beforehand, since a type assertion may allocate.
	capturers []lang.Capturer
}

// A reading is one thread, captured and unwound. Its slices are valid until the next one.
type reading struct {
	regs    regs.Set
	stack   vmem.Frozen
	float   []byte // the NT_PRFPREG set, if it was asked for and could be had
	syscall int    // or syscalls.None
	args    [6]uint64

	frames   []lang.Frame
	end      unwind.End
	rootSP   uint64 // the stack pointer of the outermost physical frame
	astray   bool   // a frame is in no code that we know of
	doubtful bool   // a runtime's data did not validate
}

func (r *reading) outsideCode() bool { return r.astray || r.end.Reason == unwind.NoCode }

// newProgram prepares a program. pid is zero for a core.
func (s *session) newProgram(pid int, space *symbols.Space, memory io.ReaderAt, localID func(int) int) *program {
	p := &program{session: s}
	p.Process = lang.Process{
		PID: pid, Arch: space.Target().Arch, Memory: memory, Space: space,
		LocalID: localID, Plumbing: s.Internals, Warn: p.warn,
	}
	p.detectRuntimes()
	return p
}

// detectRuntimes looks for the runtimes not found yet, and gives the walker their steppers.
func (p *program) detectRuntimes() {
	var steppers []unwind.Stepper
	found := false
	p.capturers = nil
	for i, detect := range detectors {
		if p.runtimes[i] == nil && !p.nativeOnly {
			if !p.withRuntimes(func() { p.runtimes[i] = detect(&p.Process) }) {
				return
			}
			found = found || p.runtimes[i] != nil
		}
		if stepper, ok := p.runtimes[i].(unwind.Stepper); ok {
			steppers = append(steppers, stepper)
		}
		if capturer, ok := p.runtimes[i].(lang.Capturer); ok {
			p.capturers = append(p.capturers, capturer)
		}
	}
	if found || p.walker == nil {
		p.walker = p.rules.NewWalker(p.Space, p.Unwind, steppers...)
	}
}

// unwind fills in the frames of a reading from its registers and stack.
func (p *program) unwind(tid int, r *reading) {
	if !p.withRuntimes(func() { p.walk(tid, r) }) {
		p.walk(tid, r)
	}
}

// withRuntimes runs their code, which reads mapped files. If one has been cut short, it gives them up and returns false.
func (p *program) withRuntimes(run func()) bool {
	fault := elfview.Guard(run)
	if fault != nil {
		p.warn("reading a language runtime: " + fault.Error() + ", so only native frames are shown")
		clear(p.runtimes[:])
		p.nativeOnly, p.capturers, p.walker = true, nil, p.rules.NewWalker(p.Space, p.Unwind)
	}
	return fault == nil
}

func (p *program) walk(tid int, r *reading) {
	frames := p.frames[:0]
	r.astray = false
	room, cut := max(maxFrames-p.dumpedFrames, minFrames), false
	for p.walker.Start(&r.regs, r.stack); p.walker.Next(); {
		if cut = len(frames) == room; cut {
			break
		}
		frame := p.walker.Frame()
		frames = append(frames, lang.Frame{Frame: frame})
		r.rootSP = frame.SP
		if frame.Image == nil && !r.astray {
			m := p.Space.Map().Find(frame.Address())
			r.astray = m == nil || m.Perm&vmem.Exec == 0
		}
	}
	if p.frames, r.end = frames, p.walker.End(); cut {
		r.end = unwind.End{Reason: unwind.TooDeep}
	}
	p.woven = lang.Thread{TID: tid, Regs: &r.regs, Stack: r.stack, End: r.end}
	for _, runtime := range p.runtimes {
		if runtime != nil {
			frames = runtime.Weave(&p.woven, frames)
		}
	}
	r.frames, r.doubtful = frames, p.woven.Doubtful
}

func (p *program) warn(line string) { p.warnings.add(line) }
