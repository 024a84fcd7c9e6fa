package ruby

import (
	"github.com/fpstack/fpstack/internal/remote"
	"github.com/fpstack/fpstack/regs"
	"github.com/fpstack/fpstack/vmem"
)

const (
	// maxStackSize bounds the frames and the values of one fiber. Ruby's default is 1 MiB.
	maxStackSize = 64 << 20
	maxNesting   = 256 // of blocks
	// maxHeldCopies bounds the pause. Further environments on the heap are read once the thread is free.
	maxHeldCopies = 32
)

// A frame is one control frame, not yet named.
type frame struct {
	pc, iseq, env uint64
	flags         uint64
	// method is its method entry. It may also be a holder of special variables such as $~, which
	// then has the method entry; a lexical scope, outside any method; or 0.
	method uint64
	late   bool // its environment was read after the capture
}

// A context is the head of an rb_execution_context_t.
type context struct {
	addr          uint64
	values, frame uint64 // the bottom of the block, and the innermost frame
	end           uint64
	tag           uint64 // a record on the native stack, of the innermost vm_exec or the like
	fiber, thread uint64
}

func contextAt(memory remote.Reader, addr uint64) (context, bool) {
	data, ok := memory.Struct(addr, ecSize)
	if !ok {
		return context{}, false
	}
	c := context{
		addr: addr, values: data.Word(ecStack), frame: data.Word(ecFrame), tag: data.Word(ecTag),
		fiber: data.Word(ecFiber), thread: data.Word(ecThread),
	}
	c.end = c.values + 8*data.Word(ecStackSize)
	return c, c.values != 0 && c.fiber+fiberEC == addr && c.values <= c.frame && c.frame <= c.end && c.end-c.frame <= maxStackSize
}

// A threadState is the part of a thread that changes as it runs.
type threadState struct {
	context
	status   uint64
	locking  uint64 // the Mutex that it waits for
	holdsGVL bool
}

func (v *vm) stateOf(memory remote.Reader, t thread) (threadState, bool) {
	data, ok := memory.Struct(t.addr, v.queue+v.threadLocking+8)
	if !ok || data.Word(threadVM) != v.addr {
		return threadState{}, false
	}
	statusMask := uint64(3)
	s := threadState{status: data.Uint(v.queue+uint64(v.threadStatus), 1) & statusMask, locking: data.Word(v.queue + v.threadLocking)}
	s.context, ok = contextAt(memory, data.Word(v.threadEC))
	s.holdsGVL = v.gvlHolder(memory, t.ractor) == t.addr
	return s, ok && s.thread == t.addr
}

func (v *vm) gvlHolder(memory remote.Reader, ractor uint64) uint64 {
	holder, _ := memory.Word(ractor + v.ractorThreads + v.gvlOwner)
	return holder
}

// controlFrames returns the frames of a context but the outermost, which is a dummy.
func (l *layout) controlFrames(memory remote.Reader, c context) (remote.Struct, bool) {
	size := c.end - c.frame
	if size == 0 || size%l.frameSize != 0 {
		return remote.Struct{}, size == 0
	}
	return memory.Struct(c.frame, size-l.frameSize)
}

// An env is the three words that end an environment, at the last of which a frame points.
type env struct{ method, outer, flags uint64 }

const envBelow, envSize = 16, 24

func envAt(memory remote.Reader, addr uint64) (env, bool) {
	data, ok := memory.Struct(addr-envBelow, envSize)
	if !ok {
		return env{}, false
	}
	const tagBits = 3
	return env{data.Word(0), data.Word(8) &^ tagBits, data.Word(16)}, data.Word(16)&1 != 0
}

// frameAt decodes the control frame at an offset, and follows its environment out to its method's.
func frameAt(frames remote.Struct, at uint64, read func(addr uint64) (env, bool)) (frame, bool) {
	e, ok := read(frames.Word(at + frameEnv))
	f := frame{pc: frames.Word(at + framePC), iseq: frames.Word(at + frameIseq), env: frames.Word(at + frameEnv), flags: e.flags}
	if !ok || !f.shown() {
		return f, ok
	}
	for depth := 0; ok && e.flags&envLocal == 0 && depth < maxNesting; depth++ {
		e, ok = read(e.outer)
	}
	if e.flags&envLocal != 0 {
		f.method = e.method
	}
	return f, ok
}

func (f *frame) is(magic uint64) bool { return f.flags&magicMask == magic }

// shown reports whether the frame is a call. The others only hold a place, or are a block written in C.
func (f *frame) shown() bool {
	return f.is(magicCFunc) || f.iseq != 0 && (f.pc != 0 || f.flags&frameFinish == 0) && !f.is(magicIFunc) && !f.is(magicDummy)
}

// readFrames appends the calls of a context, innermost first.
func (l *layout) readFrames(into []frame, memory *remote.Captured, c context) ([]frame, bool) {
	frames, ok := l.controlFrames(memory.Reader, c)
	read := func(addr uint64) (env, bool) { return envAt(memory.Reader, addr) }
	for at := uint64(0); ok && at < uint64(len(frames.Data)); at += l.frameSize {
		var f frame
		memory.Late = false
		f, ok = frameAt(frames, at, read)
		f.late = memory.Late
		if ok && f.shown() {
			into = append(into, f)
		}
	}
	return into, ok
}

// Prepare implements [lang.Runtime].
func (r *runtime) Prepare(tid int) {
	if r.started() {
		r.threads.meet(tid)
	}
}

// Capture implements [lang.Runtime].
func (r *runtime) Capture(tid int, _ *regs.Set, into *vmem.Snapshot) {
	r.scopes = nil
	t, ok := r.threads.of(tid)
	if !ok {
		return
	}
	r.copier.Into = into
	memory := r.copier.Reader
	state, ok := r.vm.stateOf(memory, t)
	if !ok {
		return
	}
	// A thread's block is a megabyte in the midst of its native stack, whose outermost frames lie just above.
	const outermostFrames = 4096
	into.Copy(r.process.Memory, state.frame, int(state.end-state.frame+outermostFrames))
	frames, _ := r.controlFrames(memory, state.context)
	lastEnv := state.values
	for at := uint64(0); at < uint64(len(frames.Data)); at += r.frameSize {
		if addr := frames.Word(at + frameEnv); addr < state.frame {
			lastEnv = max(lastEnv, addr)
		}
	}
	into.Copy(r.process.Memory, state.values, int(min(lastEnv+8-state.values, maxStackSize)))
	r.vm.collector(memory)
	r.copyFromHeap(frames, into)
	r.readScopes(state.context)
}

// copyFromHeap copies the environments that have moved there, and what may be holders of special variables.
// Both often die young, and so could not be proved later.
func (r *runtime) copyFromHeap(frames remote.Struct, into *vmem.Snapshot) {
	copies := 0
	afford := func(addr uint64, size int) bool {
		if len(into.Bytes(addr)) < size {
			copies++
			return copies <= maxHeldCopies
		}
		return true
	}
	read := func(addr uint64) (env, bool) {
		if !afford(addr-envBelow, envSize) {
			return env{}, false
		}
		return envAt(r.copier.Reader, addr)
	}
	for at := uint64(0); at < uint64(len(frames.Data)) && copies < maxHeldCopies; at += r.frameSize {
		f, _ := frameAt(frames, at, read)
		if isObject(f.method) && !f.is(magicCFunc) && r.namer.methods[f.method] == nil && afford(f.method, svarMethod+8) {
			r.copier.Bytes(f.method, svarMethod+8)
		}
	}
}
