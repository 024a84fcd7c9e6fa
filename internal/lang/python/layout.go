package python

import "fmt"

// A version is a PY_VERSION_HEX: major, minor and micro, then the release level and serial.
type version uint32

const (
	v3_9  version = 0x03090000
	v3_10 version = 0x030a0000
	v3_11 version = 0x030b0000
	v3_12 version = 0x030c0000
	v3_13 version = 0x030d0000
	v3_14 version = 0x030e0000
	v3_15 version = 0x030f0000
)

func (v version) series() version { return v &^ 0xffff }

func (v version) String() string { return fmt.Sprintf("%d.%d", v>>24, v>>16&0xff) }

// early reports whether v is an alpha or a beta, whose structures were still changing.
func (v version) early() bool { return v&0xf0 == 0xa0 || v&0xf0 == 0xb0 }

// A layout is where one 64-bit build keeps the fields that we read, as offsets in bytes.
// The test of this file names the C field behind each.
type layout struct {
	version      version
	freeThreaded bool

	runtime struct {
		interpreters uint64
		gil          uint64 // up to 3.11, the GIL itself
	}
	interpreter struct {
		next, threads uint64
		gil           uint64 // from 3.12, a pointer to it
		modules       uint64
		collector     uint64 // the state of the garbage collector
	}
	gil    struct{ holder, locked uint64 }
	thread struct {
		next, pthread uint64
		tid           uint64 // from 3.11
		top           uint64 // the innermost frame; in 3.11 and 3.12, the innermost cframe
	}
	cframe struct{ frame, previous uint64 }
	frame  struct {
		previous, code, instruction uint64
		state                       uint64 // up to 3.10 whether it is executing; then its owner
		copyIndex                   uint64 // which thread's copy of the bytecode it runs, if there are copies
		globals                     uint64
		slots                       uint64 // its variables, and then its stack of values
		depth                       uint64 // how many of the slots are in use, while it is suspended
		generator, blocks           uint64 // up to 3.10: the generator that owns it, and its stack of try blocks
	}
	code struct {
		name, file, firstLine, lines uint64 // from 3.11, the name is the qualified one
		bytecode                     uint64 // from 3.11
		copies                       uint64 // in free-threaded builds from 3.14
	}
	object struct{ class, size uint64 }
	bytes  struct{ data uint64 }
	text   struct{ length, state, asciiData uint64 }

	objectLayout
}

// An objectLayout is the rest of the objects' fields. They follow from the version and the size of an object's header.
type objectLayout struct {
	head      uint64 // the size of PyObject, and so the offset of every object's first field
	class     struct{ name, basicSize, flags, members, base, dict, dictOffset, cachedKeys uint64 }
	dict      struct{ used, keys, values uint64 }
	set       struct{ used, mask, table uint64 }
	tuple     struct{ items uint64 }
	function  struct{ code, qualifiedName uint64 }
	generator struct {
		frame, state uint64 // from 3.11 the frame lies within it, and before that it has no state
		// These are values of state. Up to 3.12, a generator that awaits has the state of one that yields.
		created, yielding, awaiting, executing int8
	}
	generations [4]uint64 // the collector's lists of objects
}

func (l *layout) addObjects() {
	head := l.object.class + 8
	l.head = head
	c := &l.class
	c.name, c.basicSize, c.flags, c.members = head+8, head+16, head+152, head+224
	c.base, c.dict, c.dictOffset = head+240, head+248, head+272
	c.cachedKeys = head + since[uint64](l.version, 848, 856, 856, 864, 864, 864, 872)
	l.dict.used, l.dict.keys, l.dict.values = head, head+16, head+24
	l.set.used, l.set.mask, l.set.table = head+8, head+16, head+24
	l.tuple.items = head + since[uint64](l.version, 8, 8, 8, 8, 8, 16)
	l.function.code = head + since[uint64](l.version, 0, 32)
	l.function.qualifiedName = head + since[uint64](l.version, 88, 24)
	g := &l.generator
	g.frame = head + since[uint64](l.version, 0, 0, 64, 56)
	g.state = head + since[uint64](l.version, 0, 0, 59, 51)
	g.created = since[int8](l.version, 0, 0, -2, -2, -3, -3, 0)
	g.yielding = g.created + 1
	g.awaiting = since[int8](l.version, 0, 0, -1, -1, -1, -1, 2)
	g.executing = since[int8](l.version, 0, 0, 0, 0, 0, 0, 4)
	l.frame.globals = since[uint64](l.version, 48, 48, 8, 24)
	l.frame.depth = since[uint64](l.version, 72, 80, 64)
	young := since[uint64](l.version, 24, 24, 24, 24, 24, 24, 8)
	l.generations = [...]uint64{young, young + 24, young + 48, young + since[uint64](l.version, 80, 80, 80, 80, 80, 72)}
}

// since picks the value for a version from those for 3.9, 3.10 and so on. The last one holds for all later versions.
func since[T any](v version, values ...T) T { return values[min(int(v-v3_9)>>16, len(values)-1)] }

// fixedLayout returns the layout of a version that does not publish its own.
func fixedLayout(v version) *layout {
	l := &layout{version: v}
	l.gil.holder, l.gil.locked = 8, 16
	l.object.class, l.object.size, l.bytes.data = 8, 16, 32
	l.text.length, l.text.state, l.text.asciiData = 16, 32, 48
	l.thread.next = 8
	switch v.series() {
	case v3_9, v3_10:
		l.runtime.interpreters, l.runtime.gil, l.interpreter.threads = 32, 352, 8
		l.thread.top, l.thread.pthread = 24, 176
		l.frame.previous, l.frame.code, l.frame.instruction, l.frame.state = 24, 32, 104, 116
		l.code.firstLine, l.code.file, l.code.name, l.code.lines = 40, 104, 112, 120
		l.frame.generator, l.frame.blocks, l.frame.slots = 96, 120, 360
		l.interpreter.collector, l.interpreter.modules = 616, 856
		if v.series() == v3_10 {
			l.frame.instruction, l.frame.state = 96, 108
			l.frame.generator, l.frame.blocks, l.frame.slots = 88, 112, 352
		}
	case v3_11:
		l.runtime.interpreters, l.runtime.gil, l.interpreter.threads = 40, 360, 16
		l.thread.top, l.thread.pthread, l.thread.tid = 56, 152, 160
		l.cframe.frame, l.cframe.previous = 8, 16
		l.frame.previous, l.frame.code, l.frame.instruction, l.frame.state = 48, 32, 56, 69
		l.code.firstLine, l.code.file, l.code.name, l.code.lines, l.code.bytecode = 72, 112, 128, 136, 184
		l.frame.slots, l.interpreter.collector, l.interpreter.modules = 72, 648, 888
	case v3_12:
		l.runtime.interpreters, l.interpreter.gil, l.interpreter.threads = 40, 384, 72
		l.thread.top, l.thread.pthread, l.thread.tid = 56, 136, 144
		l.cframe.frame, l.cframe.previous = 0, 8
		l.frame.previous, l.frame.code, l.frame.instruction, l.frame.state = 8, 0, 56, 70
		l.code.firstLine, l.code.file, l.code.name, l.code.lines, l.code.bytecode = 68, 112, 128, 136, 192
		l.frame.slots, l.interpreter.collector, l.interpreter.modules = 72, 112, 944
		l.text.asciiData = 40
	default:
		return nil
	}
	l.addObjects()
	return l
}

// From 3.11 a code object has its variables' names and kinds just before its file, and from 3.12 its version before those.
func (l *layout) codeVariables() uint64 { return l.code.file - 16 }
func (l *layout) codeKinds() uint64     { return l.code.file - 8 }
func (l *layout) codeVersion() uint64   { return l.code.file - 20 }

// wideData is where the characters of a string start if it is not ASCII.
func (l *layout) wideData() uint64 {
	if l.version < v3_12 {
		return l.text.asciiData + 24 // past a cached UTF-8 form, and the length of a wchar_t one
	}
	return l.text.asciiData + 16
}

// Each of these is how much of a structure holds all the fields that we read.

func (l *layout) threadSize() uint64 {
	return max(l.thread.next, l.thread.pthread, l.thread.tid, l.thread.top) + 8
}

func (l *layout) frameSize() uint64 {
	f := &l.frame
	return max(f.previous+8, f.code+8, f.instruction+8, f.state+1, f.copyIndex+4, f.globals+8, f.generator+8)
}

func (l *layout) codeSize() uint64 {
	c := &l.code
	return max(l.object.class, l.object.size, c.name, c.file, c.firstLine, c.lines, c.copies) + 8
}
