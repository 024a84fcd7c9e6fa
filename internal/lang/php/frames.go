package php

import (
	"bytes"
	"slices"

	"github.com/fpstack/fpstack/internal/lang"
	"github.com/fpstack/fpstack/internal/remote"
)

const (
	maxFrames = 1 << 16
	maxText   = 1024
	// The room for one thread starts at this, and grows between captures.
	firstFrames, firstText = 256, 16 << 10
	maxTextRoom            = 16 << 20
)

// A frame is one call, as it was read while the thread was held.
type frame struct {
	position
	addr uint64
	info uint32 // the flags of the call
	// known is its code if that lasts. Otherwise the rest describes it.
	known *code
	described
}

// top reports whether native code has made the call.
func (f *frame) top() bool { return f.info&callTop != 0 }

func (f *frame) builtin() bool {
	return f.kind == internalFunction || f.known != nil && f.known.handler != 0
}

// A position is a function and one of its instructions; in a built-in, none.
type position struct{ function, opline uint64 }

// described is a function and an instruction. Its text is in the reader's buffer.
type described struct {
	kind            byte
	flags           uint32
	handler         uint64
	name, file      []byte
	line, startLine uint32
	includes        uint32 // the kind of include that the instruction is, or 0
}

// A reader reads chains of frames, and allocates nothing while it does.
//
// Reading a function's name, class and file would be most of the pause, so those of functions that last are kept:
// the built-in ones, and on the command line, which serves one request, all that have a name and are no closure.
// So are those in OPcache's shared memory. A reset of that may replace them, so they are read again after each capture.
type reader struct {
	*layout
	process    *lang.Process
	memory     *remote.Cache
	oneRequest bool

	lasting lang.Cache[position, *code]
	sites   lang.Cache[string, *lang.Site]
	key     []byte
	spare   [3*maxText + 8]byte // for the text of one function

	frames []frame
	text   []byte
	full   bool // frames or text ran out of room
}

func newReader(l *layout, p *lang.Process) reader {
	return reader{layout: l, process: p, memory: remote.NewCache(p.Memory, p.Arch)}
}

// reserve makes the room that the last reading lacked, and reports whether it has grown.
func (r *reader) reserve() (grown bool) {
	if r.frames == nil {
		r.frames, r.text = make([]frame, 0, firstFrames), make([]byte, 0, firstText)
		r.memory.View(0, 1) // so that the cache makes its own room
	}
	grown = r.full && cap(r.frames) < maxFrames
	if grown {
		const factor = 16
		r.frames, r.text = make([]frame, 0, factor*cap(r.frames)), make([]byte, 0, min(factor*cap(r.text), maxTextRoom))
	}
	r.full = false
	return grown
}

// read follows the chain from its innermost frame. opline is where that is, or 0 to take the frame's word for it.
func (r *reader) read(addr, opline uint64) bool {
	r.frames, r.text, r.full = r.frames[:0], r.text[:0], false
	for steps := 0; addr != 0 && !r.full; steps++ {
		data, ok := r.memory.View(addr, frameSize)
		if !ok || addr%8 != 0 || steps > 2*maxFrames {
			return false
		}
		f := frame{position: position{data.Word(frameFunction), data.Word(frameOpline)}, addr: addr, info: data.Uint32(frameInfo)}
		if steps == 0 && opline != 0 {
			f.opline = opline
		}
		this, placeholder := data.Word(frameThis), data.Data[frameInfo] == isObject
		addr = data.Word(framePrevious)
		switch {
		case f.function != 0:
			ok = r.add(f)
		case placeholder:
			ok = r.addDelegating(this)
		}
		if !ok {
			return false
		}
	}
	return true
}

// rooted reports whether the chain that was read ends as one must: at a call by native code. One that
// is still being prepared ends elsewhere, and so does a generator or a fiber that is not linked to its caller.
func (r *reader) rooted() bool {
	if len(r.frames) == 0 || r.full {
		return true
	}
	return r.frames[len(r.frames)-1].info&(callTop|callGenerator) == callTop
}

// addDelegating adds the generators that wait in "yield from" for the one that runs. A single frame stands for them all,
// and has the outermost, from which each points to the one that it delegates to.
func (r *reader) addDelegating(generator uint64) bool {
	first := len(r.frames)
	for !r.full {
		next, ok := r.memory.Word(generator + generatorParent)
		addr, running := r.memory.Follow(generator, generatorFrame)
		if !ok || next == 0 || !running {
			break
		}
		data, ok := r.memory.View(addr, frameSize)
		if !ok || !r.add(frame{position: position{data.Word(frameFunction), data.Word(frameOpline)}, addr: addr}) {
			return false
		}
		generator = next
	}
	slices.Reverse(r.frames[first:])
	return true
}

func (r *reader) add(f frame) bool {
	f.known = r.lasting[position{f.function, 0}]
	if f.known == nil || f.known.handler == 0 {
		f.known = r.lasting[f.position]
	}
	if f.known == nil && !r.describe(f.position, &f.described) {
		return r.full
	}
	if len(r.frames) == cap(r.frames) {
		r.full = true
		return true
	}
	r.frames = append(r.frames, f)
	return true
}

func (r *reader) describe(p position, d *described) bool {
	data, ok := r.memory.View(p.function, r.startLine+4)
	if !ok { // a built-in function is smaller, and may end its mapping
		data, ok = r.memory.View(p.function, r.handler+8)
		ok = ok && data.Data[functionType] == internalFunction
	}
	if !ok {
		return false
	}
	*d = described{kind: data.Data[functionType], flags: data.Uint32(functionFlags)}
	name, scope := data.Word(functionName), data.Word(functionScope)
	var file uint64
	switch d.kind {
	case internalFunction:
		d.handler = data.Word(r.handler)
	case userFunction, evalCode:
		file, d.startLine = data.Word(r.file), data.Uint32(r.startLine)
		// A frame that has made no call yet may still have the instruction of the one that was there before it.
		if at := p.opline - data.Word(r.ops); at%opSize == 0 && at/opSize < uint64(data.Uint32(r.opCount)) {
			r.describeOp(p.opline, d)
		}
	default:
		return false
	}
	start := len(r.text)
	if name != 0 && scope != 0 {
		class, _ := r.memory.Word(scope + className)
		ok = r.appendString(class) && r.appendText([]byte("::"))
	}
	ok = ok && (name == 0 || r.appendString(name))
	d.name, start = r.text[start:], len(r.text)
	ok = ok && (file == 0 || r.appendString(file))
	d.file = r.text[start:]
	return ok
}

func (r *reader) describeOp(addr uint64, d *described) {
	if op, ok := r.memory.View(addr, opSize); ok {
		d.line = op.Uint32(opLine)
		if op.Data[opCode] == includeOrEval {
			d.includes = op.Uint32(opExtended)
		}
	}
}

// appendString appends a zend_string, up to any zero byte: after one, an anonymous class's name has its place.
func (r *reader) appendString(addr uint64) bool {
	const gcType, typeMask = 4, 0xf
	head, ok := r.memory.View(addr, stringValue)
	if !ok || head.Data[gcType]&typeMask != isString {
		return false
	}
	value, ok := r.memory.View(addr+stringValue, min(head.Word(stringLength), maxText+1))
	text, _, _ := bytes.Cut(value.Data, []byte{0})
	return ok && r.appendText(text)
}

func (r *reader) appendText(text []byte) bool {
	if len(r.text)+len(text) > cap(r.text) {
		r.full = true
		return false
	}
	r.text = append(r.text, text...)
	return true
}
