package python

import (
	"slices"
	"strings"

	"github.com/fpstack/fpstack/internal/lang"
)

// A generatorState is what a generator or a coroutine is doing.
type generatorState uint8

const (
	finished generatorState = iota // or it cannot be read
	created
	yielding
	awaiting // it has handed over to another, with await or yield from
	executing
)

// generatorFrame returns the frame of a generator, a coroutine or an asynchronous generator.
func (l *look) generatorFrame(o object) (frame, generatorState) {
	if !o.is("coroutine") && !o.is("generator") && !o.is("async_generator") {
		return frame{}, finished
	}
	addr := o.addr + l.generator.frame
	if l.version < v3_11 {
		addr, _ = l.Word(addr)
	}
	f, ok := l.frameAt(l.Reader, addr)
	if !ok {
		return frame{}, finished
	}
	state := l.stateOf(o, &f)
	if state == finished || !l.resolve(&f) {
		return frame{}, finished
	}
	if state == awaiting && l.version < v3_13 && !o.is("coroutine") && !l.delegates(&f) {
		state = yielding
	}
	return f, state
}

// stateOf says awaiting for any that is suspended, up to 3.12.
func (l *look) stateOf(o object, f *frame) generatorState {
	if l.version < v3_11 {
		const suspended = 0xff // in 3.10
		top, _ := l.Word(f.addr + l.frame.depth)
		switch {
		case f.executing:
			return executing
		case int32(f.instruction) < 0:
			return created
		case since(l.version, top != 0, f.state == suspended):
			return awaiting
		}
		return finished
	}
	state, ok := l.Uint(o.addr+l.generator.state, 1)
	switch g := &l.generator; {
	case !ok:
	case int8(state) == g.awaiting:
		return awaiting
	case int8(state) == g.yielding:
		return yielding
	case int8(state) == g.created:
		return created
	case int8(state) == g.executing:
		return executing
	}
	return finished
}

// delegates reports, up to 3.12, whether a suspended frame is in an await or a yield from, by its next instruction.
func (l *look) delegates(f *frame) bool {
	const yieldFrom, afterYieldFrom = 72, 2 // an opcode, and an argument of RESUME
	if l.version >= v3_11 {
		argument, _ := l.Uint(f.instruction+3, 1)
		return argument >= afterYieldFrom
	}
	bytecode := l.attribute(l.at(f.codeAddr), "co_code")
	opcode, _ := l.Uint(bytecode.addr+l.bytes.data+uint64(f.offset)+2, 1)
	return opcode == yieldFrom
}

// awaited returns what a frame that is awaiting has handed over to: the top of its stack.
func (l *look) awaited(f *frame) object {
	depth, _ := l.Word(f.addr + l.frame.depth)
	var end uint64
	switch {
	case l.version < v3_10 || l.version >= v3_14:
		end = depth
	case l.version < v3_11:
		end = f.addr + l.frame.slots + 8*(l.shapeOf(f.code).slots+uint64(uint32(depth)))
	default:
		end = f.addr + l.frame.slots + 8*uint64(uint32(depth))
	}
	if l.version >= v3_15 {
		end -= 8 // an index for iterating, which is not in use, lies above it
	}
	return l.pointedToBy(end - 8)
}

// maxAwaits bounds one chain of awaits.
const maxAwaits = 4096

// awaitChain follows a coroutine to the last that it awaits, and returns their frames, innermost first.
// The state is that of the first. With one that is executing, the chain is on its thread instead.
func (l *look) awaitChain(o object) (chain []frame, state generatorState, whole bool) {
	var room [8]frame // for most chains, which are then allocated once
	frames, first := room[:0], awaiting
	for step := 0; o.isSet() && step < maxAwaits && l.effort > 0; step++ {
		l.effort--
		f, state := l.generatorFrame(o)
		switch {
		case state != finished:
			if len(frames) == 0 {
				first = state
			}
			frames, o = append(frames, f), object{}
			if state == awaiting {
				o = l.awaited(&f)
			}
		case o.is("coroutine_wrapper"), isCythonWrapper(o), o.is("async_generator_asend"), o.is("async_generator_athrow"), o.is("anext_awaitable"):
			o = l.field(o, l.head)
		default:
			// Cython's coroutines, as uvloop's are, show what they await as an attribute. Anything else ends the chain.
			if f, ok := l.compiledFrame(o); ok {
				frames = append(frames, f)
			}
			o = l.attribute(o, "cr_await")
		}
	}
	chain = make([]frame, len(frames))
	copy(chain, frames)
	slices.Reverse(chain)
	return chain, first, !o.isSet()
}

func isCythonWrapper(o object) bool {
	return strings.HasPrefix(o.class.name, "_cython_") && o.class.shortName() == "coroutine_wrapper"
}

// compiledFrame makes a frame, with no file or variables, for a coroutine that Cython has compiled.
func (l *look) compiledFrame(o object) (frame, bool) {
	for m := range l.members(o.class) {
		if m.name != "cr_code" || !m.isObject() {
			continue
		}
		// Its code is mostly None. Just before that it has its qualified name, and then its module's.
		name, module := l.str(l.field(o, m.offset-16).addr), l.str(l.field(o, m.offset-8).addr)
		if name == "" || module == "" {
			break
		}
		name = module + "." + name
		if l.codes.compiled[name] == nil {
			l.codes.compiled.Put(name, &code{function: name, sites: map[int]*lang.Site{}, shape: &shape{}})
		}
		return frame{code: l.codes.compiled[name], offset: noLine}, true
	}
	return frame{}, false
}
