package python

import (
	"fmt"
	"iter"
	"slices"
	"strconv"
	"strings"

	"github.com/fpstack/fpstack/internal/snapshot"
)

// An object has no name, but the program's variables lead to it. A global is the best name,
// since every thread has the same one; a parameter is the worst, since each has its own.

const (
	maxNamed        = 2000 // searches in one dump
	maxDeepSearches = 64
	maxNamingFrames = 8
	maxChildren     = 1024    // of one object
	maxIndexed      = 1 << 16 // of one module
)

// variableNames is the names that one dump has found.
type variableNames struct {
	searches int
	main     uint64 // the globals of __main__; 0 until they are needed
	known    map[uint64]string
	globals  map[uint64]map[uint64]route // by the address of a module's dict, and then of the object
}

// A route leads to an object from a global.
type route struct {
	global uint64 // the address of its name
	step   step
}

// A step leads from an object to one that it holds. The zero step stays where it is.
type step struct {
	kind stepKind
	name string // of a member
	key  uint64 // the address of an attribute's name or of a dict's key, or an index
}

type stepKind uint8

const (
	toMember stepKind = 1 + iota
	toAttribute
	toKey
	toIndex
)

var classNames = map[string]string{lockClass: "Lock"}

// describe gives an object's class and its name, or else its address: "Lock accounts".
func (d *inspection) describe(o object, frames []frame) string {
	class := classNames[o.class.name]
	if class == "" {
		class = o.class.shortName()
	}
	if name := d.nameOf(o, frames); name != "" {
		return class + " " + name
	}
	return class + unnamed(o.addr)
}

func unnamed(addr uint64) string { return fmt.Sprintf(" at %#x", addr) }

// shareName gives a wait's object the name that only a later waiter's variables have revealed.
func (d *inspection) shareName(w *snapshot.Wait) {
	if w != nil && d.names.known[w.Address] != "" && strings.Contains(w.What, " at 0x") {
		w.What = strings.Replace(w.What, unnamed(w.Address), " "+d.names.known[w.Address], 1)
	}
}

// machinery is the files that have a program's locks only under names of their own.
var machinery = append([]string{"contextlib.py", "asyncio/locks.py", "asyncio/queues.py", "asyncio/tasks.py"}, primitiveFiles...)

func (d *inspection) nameOf(o object, frames []frame) string {
	n := &d.names
	if name, known := n.known[o.addr]; known || n.searches >= maxNamed {
		return name
	}
	n.searches++
	if n.known == nil {
		n.known, n.globals = map[uint64]string{}, map[uint64]map[uint64]route{}
	}
	var own []*frame
	for i := range frames {
		if f := &frames[i]; len(own) < maxNamingFrames && !slices.ContainsFunc(machinery, f.code.isIn) {
			own = append(own, f)
		}
	}
	name := d.globalName(o, own)
	if name == "" {
		name = d.localName(o, own)
	}
	if name == "" {
		name = d.threadsOwnName(o, frames)
	}
	if name == "" { // a thread may have been started on the object's own method
		name = d.globalName(o, []*frame{{globals: d.mainGlobals()}})
	}
	if name == "" && n.searches <= maxDeepSearches {
		name = d.deepName(o, own)
	}
	if name != "" {
		n.known[o.addr] = name
	}
	return name
}

func (d *inspection) mainGlobals() uint64 {
	n, interpreters := &d.names, d.runtime.threads.interpreters
	if n.main == 0 && len(interpreters) > 0 {
		n.main = d.field(d.at(d.runtime.modulesOf(interpreters[len(interpreters)-1]).main), d.head).addr
	}
	return n.main
}

// threadsOwnName is for what a Thread itself waits on, as a Timer does.
func (d *inspection) threadsOwnName(o object, frames []frame) string {
	for i := range frames[:min(len(frames), maxNamingFrames)] {
		if self := d.local(&frames[i], "self"); self.as("Thread") != nil && d.within(self, o) != "" {
			return self.class.shortName() + d.within(self, o)
		}
	}
	return ""
}

func (d *inspection) globalName(o object, frames []*frame) string {
	var best route
	for _, f := range frames {
		r, found := d.indexOf(f.globals)[o.addr]
		if found && (best.global == 0 || best.step.kind != 0 && r.step.kind == 0) {
			best = r
		}
	}
	if best.global == 0 {
		return ""
	}
	return d.str(best.global) + d.spell(best.step)
}

// indexOf finds all that is within two steps of a module's globals.
func (d *inspection) indexOf(globals uint64) map[uint64]route {
	index := d.names.globals[globals]
	if index != nil {
		return index
	}
	index = map[uint64]route{}
	d.names.globals[globals] = index
	var roots []uint64
	for name, value := range d.entries(d.at(globals)) {
		if _, known := index[value]; !known && len(index) < maxIndexed {
			index[value], roots = route{global: name}, append(roots, value)
		}
	}
	for _, root := range roots {
		for s, child := range d.children(d.at(root)) {
			if _, known := index[child]; !known && len(index) < maxIndexed {
				index[child] = route{index[root].global, s}
			}
		}
	}
	return index
}

func (d *inspection) localName(o object, frames []*frame) (name string) {
	for _, f := range frames {
		for v, value := range d.variables(f) {
			if value == o && (name == "" || !v.argument) {
				name = v.name
			} else if rest := d.within(value, o); rest != "" {
				return d.nameIn(f, v, value) + rest
			}
		}
	}
	return name
}

// deepName looks a step further, for the like of app._state['lock'].
func (d *inspection) deepName(o object, frames []*frame) string {
	holders := 0
	for _, f := range frames {
		for v, value := range d.variables(f) {
			for s, child := range d.children(value) {
				holders++
				if holders > maxChildren {
					return ""
				}
				if rest := d.within(d.at(child), o); rest != "" {
					return d.nameIn(f, v, value) + d.spell(s) + rest
				}
			}
		}
	}
	return ""
}

// nameIn returns the best name for what a variable holds.
func (d *inspection) nameIn(f *frame, v variable, value object) string {
	if global, known := d.indexOf(f.globals)[value.addr]; known {
		return d.str(global.global) + d.spell(global.step)
	}
	if v.name == "self" {
		return value.class.shortName()
	}
	return v.name
}

// within returns the step from another object to o, such as ".lock", or "".
func (d *inspection) within(holder, o object) string {
	for s, child := range d.children(holder) {
		if child == o.addr {
			return d.spell(s)
		}
	}
	return ""
}

// children yields the addresses of the first objects that one holds.
func (d *inspection) children(o object) iter.Seq2[step, uint64] {
	return func(yield func(step, uint64) bool) {
		count := uint64(0)
		more := func(s step, child uint64) bool {
			count++
			return count <= maxChildren && yield(s, child)
		}
		entries, kind := d.attributes(o), toAttribute
		switch {
		case o.has(isList | isTuple):
			for item := range d.items(o) {
				if !more(step{kind: toIndex, key: count}, item) {
					return
				}
			}
			return
		case o.has(isDict):
			entries, kind = d.entries(o), toKey
		case o.has(heapType) && !o.has(isType):
			for m := range d.members(o.class) {
				if m.kind == slotMember && !more(step{kind: toMember, name: m.name}, d.field(o, m.offset).addr) {
					return
				}
			}
		}
		for key, value := range entries {
			if !more(step{kind: kind, key: key}, value) {
				return
			}
		}
	}
}

func (d *inspection) spell(s step) string {
	switch s.kind {
	case toMember:
		return "." + s.name
	case toAttribute:
		return "." + d.str(s.key)
	case toKey:
		p := printer{heap: d.heap, objects: maxShownItems}
		return "[" + p.repr(d.at(s.key), maxShownDepth-1) + "]"
	case toIndex:
		return "[" + strconv.FormatUint(s.key, 10) + "]"
	}
	return ""
}
