package target

import (
	"io"
	"slices"

	"github.com/fpstack/fpstack/internal/lang"
	"github.com/fpstack/fpstack/internal/notes"
	"github.com/fpstack/fpstack/internal/syscalls"
	"github.com/fpstack/fpstack/internal/vars"
	"github.com/fpstack/fpstack/regs"
	"github.com/fpstack/fpstack/symbols"
	"github.com/fpstack/fpstack/unwind"
	"github.com/fpstack/fpstack/vmem"
)

const (
	// maxFrames bounds those kept of one stack, and of a process's dump: each frame costs some 300 bytes.
	maxFrames = 1 << 21
	// minFrames is what a stack may still have when the others have used that up.
	minFrames = 1 << 10
)

// A Program is one address space, live or in a core, with all that it takes to unwind in it.
type Program struct {
	Process lang.Process

	session  *Session
	walker   *unwind.Walker
	runtimes []lang.Runtime
	detected [len(detectors)]bool
	warnings notes.Lines
	values   *vars.Reader // nil until it is needed

	thread       lang.Thread // of the last walk, whose arrays the next one reuses
	spliced      []lang.Frame
	dumping      bool // the readings are for a Snapshot
	dumpedFrames int  // how much of maxFrames a dump has used
	repeated     int  // and of maxRepeated
}

// A Reading is one thread, captured and unwound. Its slices are valid until the next one.
type Reading struct {
	Regs    regs.Set
	Stack   vmem.Frozen
	Float   []byte // the NT_PRFPREG set, if it was asked for and could be had
	Syscall int    // or syscalls.None
	Args    [6]uint64

	Frames []lang.Frame
	End    unwind.End

	repeated int    // the frames that are left out as repeats
	rootSP   uint64 // the stack pointer of the outermost physical frame
	astray   bool   // a frame is in no code that we know of
	doubtful bool   // a runtime's data did not validate
}

// Call returns the system call that the thread is in, or nil.
func (r *Reading) Call() *syscalls.Call {
	if r.Syscall == syscalls.None {
		return nil
	}
	return &syscalls.Call{Arch: r.Regs.Arch, Number: r.Syscall, Args: r.Args}
}

func (r *Reading) outsideCode() bool { return r.astray || r.End.Reason == unwind.NoCode }

// newProgram prepares a program. pid is zero for a core.
func (s *Session) newProgram(pid int, space *symbols.Space, memory io.ReaderAt, localID func(int) int) *Program {
	p := &Program{session: s}
	p.Process = lang.Process{
		PID: pid, Arch: space.Target().Arch, Memory: memory, Space: space, Files: &s.files,
		LocalID: localID, Plumbing: s.Options.Internals, Warn: p.warn, NoHint: s.Names.NoHint,
		Wanted: lang.Wanted{Args: s.Options.Args, Locals: s.Options.Locals},
	}
	p.detectRuntimes()
	return p
}

// Unwind fills in the frames of a reading from its registers and stack.
func (p *Program) Unwind(tid int, r *Reading) {
	if !p.guardRuntimes(func() { p.walk(tid, r) }) {
		p.thread = lang.Thread{}
		p.walk(tid, r)
	}
}

func (p *Program) walk(tid int, r *Reading) {
	t := &p.thread
	t.TID, t.Regs, t.Stack, t.Frames, t.Doubtful = tid, &r.Regs, r.Stack, t.Frames[:0], false
	t.End, r.astray = unwind.End{Reason: unwind.TooDeep}, false
	room := max(maxFrames-p.dumpedFrames, minFrames)
	var recursion folder
	folds := p.mayFold()
	p.walker.Start(&r.Regs, r.Stack)
	more := p.walker.Next()
	for ; more && len(t.Frames) < room; more = p.walker.Next() {
		frame := p.walker.Frame()
		if kept := len(t.Frames); kept == cap(t.Frames) { // append would leave five times a deep stack's size as garbage
			t.Frames = slices.Grow(t.Frames, kept)
		}
		t.Frames = append(t.Frames, lang.Frame{Frame: frame})
		if folds {
			t.Frames = recursion.fold(t.Frames)
		}
		r.rootSP = frame.SP
		if frame.Image == nil && !r.astray {
			m := p.Process.Space.Map().Find(frame.Address())
			r.astray = m == nil || m.Perm&vmem.Exec == 0
		}
	}
	r.repeated = recursion.repeated
	if !more {
		t.End = p.walker.End()
	}
	for _, runtime := range p.runtimes {
		runtime.Frames(t)
	}
	r.Frames, r.End, r.doubtful = t.Frames, t.End, t.Doubtful
	if t.Edited() {
		p.spliced = t.Splice(p.spliced[:0], p.Process.Plumbing)
		r.Frames = p.spliced
	}
}

// mayFold reports whether a recursion's turns are of no interest. Values differ from turn to turn,
// and a language's runtime needs every physical frame. The runtime of perf maps, which every process has, does not.
func (p *Program) mayFold() bool {
	options := &p.session.Options
	return p.dumping && p.repeated < maxRepeated && len(p.runtimes) <= 1 && !options.Args && !options.Locals
}

// enteringHandler reports whether the last walk began at the first instruction of a signal handler.
// The kernel then still gives the system call that the signal interrupted as the thread's own.
func (p *Program) enteringHandler() bool {
	frames := p.thread.Frames
	if len(frames) < 3 || frames[2].Via != unwind.ViaSignal || frames[0].Image == nil {
		return false
	}
	vaddr := frames[0].PC - frames[0].Image.Bias
	start, known := p.session.rules.FunctionStart(frames[0].Image.Module, vaddr)
	return known && start == vaddr
}

func (p *Program) warn(line string) { p.warnings.Add(line) }
