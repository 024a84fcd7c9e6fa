package python

import "encoding/binary"

// From 3.13, _PyRuntime opens with _Py_DebugOffsets: a cookie, the version, and
// then a group of 64-bit words for each structure. The offsets are the build's
// own, but where each stands in that list is fixed only within one series.

const (
	cookie        = "xdebugpy"
	publishedSize = 1024 // more than any series needs
	// maxOffset bounds a field's offset, and so the size of a read.
	maxOffset = 1 << 14
)

// groups holds the index of the first word of each group that moves between series.
type groups struct{ gil, thread, top, pthread, frame, code, object, bytes, text int }

func publishedGroups(v version) (groups, bool) {
	switch v.series() {
	case v3_13:
		return groups{gil: 14, thread: 19, top: 23, pthread: 24, frame: 28, code: 34, object: 44, bytes: 64, text: 67}, true
	case v3_14:
		return groups{gil: 15, thread: 22, top: 26, pthread: 27, frame: 31, code: 39, object: 50, bytes: 74, text: 77}, true
	case v3_15:
		return groups{gil: 15, thread: 22, top: 26, pthread: 30, frame: 39, code: 47, object: 58, bytes: 86, text: 89}, true
	}
	return groups{}, false
}

// publishedLayout decodes the start of _PyRuntime. It returns nil if that is not what v publishes.
func publishedLayout(v version, raw []byte) *layout {
	g, known := publishedGroups(v)
	at := func(index int) uint64 { return binary.LittleEndian.Uint64(raw[index*8:]) }
	if !known || len(raw) < publishedSize || string(raw[:8]) != cookie || at(1) != uint64(v) {
		return nil
	}
	plausible := true
	offset := func(value uint64) uint64 {
		plausible = plausible && value < maxOffset
		return value
	}
	field := func(index int) uint64 { return offset(at(index)) }

	l := &layout{version: v, freeThreaded: at(2) != 0}
	// These lie deep in large structures, and are read a word at a time.
	l.runtime.interpreters, l.interpreter.next, l.interpreter.threads = at(5), at(8), at(9)
	l.interpreter.collector, l.interpreter.modules, l.interpreter.gil = at(g.gil-4), at(g.gil-3), at(g.gil)
	// The GIL's fields are given from the start of the interpreter that owns it.
	l.gil.locked, l.gil.holder = offset(at(g.gil+3)-at(g.gil+1)), offset(at(g.gil+4)-at(g.gil+1))
	l.thread.next, l.thread.top = field(g.thread+2), field(g.top)
	l.thread.pthread, l.thread.tid = field(g.pthread), field(g.pthread+1)
	l.frame.previous, l.frame.code = field(g.frame+1), field(g.frame+2)
	l.frame.instruction, l.frame.slots, l.frame.state = field(g.frame+3), field(g.frame+4), field(g.frame+5)
	l.code.file, l.code.name = field(g.code+1), field(g.code+3)
	l.code.lines, l.code.firstLine, l.code.bytecode = field(g.code+4), field(g.code+5), field(g.code+9)
	if v >= v3_14 {
		l.frame.copyIndex, l.code.copies = field(g.frame+7), field(g.code+10)
	}
	l.object.class, l.object.size, l.bytes.data = field(g.object+1), field(g.bytes+1), field(g.bytes+2)
	l.text.state, l.text.length, l.text.asciiData = field(g.text+1), field(g.text+2), field(g.text+3)
	if !plausible || l.codeVersion() > l.code.file {
		return nil
	}
	l.addObjects()
	return l
}
