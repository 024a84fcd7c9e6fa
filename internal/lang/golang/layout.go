package golang

import (
	"encoding/binary"
	"fmt"
	"sort"
	"strings"
)

// A layout is the offsets of the fields that we read of the runtime's g (a
// goroutine) and m (a thread). They change between patch releases and with
// experiments, so they come from the type descriptors that every program carries.
type layout struct {
	g struct {
		stack, m, sp, pc, link, self, syscallSP, syscallPC uint64
		status, id, waitReason, switches, createdAt, entry uint64
		waiting, since, labels, defers                     uint64
		size                                               uint64 // up to the last of these
	}
	m struct {
		system, tid, signal, current, extra, cgoCalls, next, vdsoSP uint64
		size                                                        uint64
	}
	// A sudog is a goroutine's place in the queue of a channel.
	sudog struct{ channel, next, size uint64 }
	// A _defer is the record of a deferred call.
	deferred struct{ sp, closure, next, size uint64 }
}

const (
	maxFields     = 1024
	maxStructSize = 16 << 10
)

// A field is where a member of a struct lies, and the address of its type.
type field struct{ offset, typ uint64 }

// A typeReader reads type descriptors. Each starts with two words, eight bytes, two
// more words and the offset of its name; what is particular to its kind comes after.
type typeReader struct {
	*module
	missing string // a field that was asked for in vain
}

func (m *module) readLayout() (*layout, error) {
	t := &typeReader{module: m}
	gFields := t.fields(t.pointee(t.pointerType("*runtime.g")))
	mFields := t.fields(t.pointee(gFields["m"].typ))
	saved := t.fields(gFields["sched"].typ)

	var l layout
	g := func(name string) uint64 { return t.offset(gFields, name, &l.g.size) }
	sched := func(name string) uint64 {
		var size uint64
		offset := g("sched") + t.offset(saved, name, &size)
		l.g.size = max(l.g.size, g("sched")+size)
		return offset
	}
	l.g.stack, l.g.m, l.g.syscallSP, l.g.syscallPC = g("stack"), g("m"), g("syscallsp"), g("syscallpc")
	l.g.sp, l.g.pc, l.g.link, l.g.self = sched("sp"), sched("pc"), sched("lr"), sched("g")
	l.g.status, l.g.id, l.g.waitReason, l.g.switches = g("atomicstatus"), g("goid"), g("waitreason"), g("trackingSeq")
	l.g.createdAt, l.g.entry = g("gopc"), g("startpc")

	thread := func(name string) uint64 { return t.offset(mFields, name, &l.m.size) }
	l.m.system, l.m.tid, l.m.signal, l.m.current = thread("g0"), thread("procid"), thread("gsignal"), thread("curg")
	l.m.extra, l.m.cgoCalls, l.m.next, l.m.vdsoSP = thread("isextra"), thread("ncgo"), thread("alllink"), thread("vdsoSP")

	l.g.waiting, l.g.since, l.g.labels, l.g.defers = g("waiting"), g("waitsince"), g("labels"), g("_defer")
	sudog, deferred := t.fields(t.pointee(gFields["waiting"].typ)), t.fields(t.pointee(gFields["_defer"].typ))
	s, d := &l.sudog, &l.deferred
	s.channel, s.next = t.offset(sudog, "c", &s.size), t.offset(sudog, "waitlink", &s.size)
	d.sp, d.closure, d.next = t.offset(deferred, "sp", &d.size), t.offset(deferred, "fn", &d.size), t.offset(deferred, "link", &d.size)
	// From Go 1.26 the pointer is hidden from the collector at times, so it is kept as a number too.
	if pointer := sudog["c"].typ; !strings.HasPrefix(t.typeName(pointer), "*") {
		s.channel += t.offset(t.fields(t.fields(pointer)["maybeTraceablePtr"].typ), "vu", new(uint64))
		s.size = max(s.size, s.channel+8)
	}
	if t.missing != "" {
		return nil, fmt.Errorf("its runtime's types have no field %s", t.missing)
	}
	return &l, nil
}

// offset returns where a field lies, and raises size to cover it.
func (t *typeReader) offset(fields map[string]field, name string, size *uint64) uint64 {
	const widest = 16 // stack, which is two words
	f, ok := fields[name]
	if !ok || f.offset > maxStructSize {
		t.missing = name
		return 0
	}
	*size = max(*size, f.offset+widest)
	return f.offset
}

// pointerType finds the descriptor of a pointer type, or returns zero.
func (t *typeReader) pointerType(name string) uint64 {
	if t.typeCount > 0 {
		return t.linked(name)
	}
	const kindMask, pointerKind = 31, 22
	size := uint64(t.arch.WordSize)
	data := t.file(t.types.lo)
	data = data[:min(uint64(len(data)), t.types.hi-t.types.lo, maxSection)]
	for at := uint64(0); at+3*size+8 <= uint64(len(data)); at += size {
		if t.arch.Word(data[at:]) == size && data[at+2*size+7]&kindMask == pointerKind && t.typeName(t.types.lo+at) == name {
			return t.types.lo + at
		}
	}
	return 0
}

// linked finds a type in the runtime's list of unnamed types, which is sorted by name.
func (t *typeReader) linked(name string) uint64 {
	links := t.file(t.typeLinks)
	at := func(i int) uint64 { return t.types.lo + uint64(u32(links, 4*uint64(i))) }
	i := sort.Search(t.typeCount, func(i int) bool { return t.typeName(at(i)) >= name })
	if t.typeName(at(i)) != name {
		return 0
	}
	return at(i)
}

func (t *typeReader) typeName(typ uint64) string {
	const extraStar = 1 << 1 // the name is stored with a star, to be shared with the pointer type
	size := uint64(t.arch.WordSize)
	descriptor := t.file(typ)
	name := t.name(t.types.lo + uint64(u32(descriptor, 4*size+8)))
	if name != "" && u32(descriptor, 2*size+4)&extraStar != 0 {
		return name[1:]
	}
	return name
}

// name decodes a byte of flags, a varint length and the text.
func (t *typeReader) name(addr uint64) string {
	encoded := from(t.file(addr), 1)
	size, n := binary.Uvarint(encoded)
	if n <= 0 || size > uint64(min(len(encoded)-n, maxText)) {
		return ""
	}
	return string(encoded[n:][:size])
}

// particular returns word i of what follows the common part of a descriptor; zero if unreadable.
func (t *typeReader) particular(typ, i uint64) uint64 {
	size := uint64(t.arch.WordSize)
	word, ok := t.memory.Word(typ + 4*size + 16 + i*size)
	if !ok {
		return 0
	}
	return word
}

func (t *typeReader) pointee(pointer uint64) uint64 { return t.particular(pointer, 0) }

// fields reads a struct's descriptor: its package, then a slice of (name, type, offset).
func (t *typeReader) fields(typ uint64) map[string]field {
	size := uint64(t.arch.WordSize)
	first, count := t.particular(typ, 1), min(t.particular(typ, 2), maxFields)
	fields := make(map[string]field, count)
	for list, _ := t.memory.Bytes(first, 3*size*count); len(list) > 0; list = list[3*size:] {
		fields[t.name(t.arch.Word(list))] = field{typ: t.arch.Word(list[size:]), offset: t.arch.Word(list[2*size:])}
	}
	return fields
}

// A g is what we read of a goroutine. The system and signal stacks of a thread each have one too.
type g struct {
	stack                span
	m                    uint64
	sp, pc, link         uint64 // saved when it last left its stack
	syscallSP, syscallPC uint64 // nonzero in a system call or in C
	id                   uint64
	createdAt, entry     uint64
	waiting              uint64 // its first sudog
	defers, labels       uint64
	since                int64 // about when it began to wait, by the monotonic clock
	status               uint32
	waitReason           byte
	switches             byte // counts the times that it stopped running
}

// An m is what we read of a thread.
type m struct {
	system, signal, current uint64 // each the address of a g; current may be zero
	tid, next               uint64
	vdsoSP                  uint64 // during a call to the vDSO, the sp of the Go caller
	mayHaveC                bool   // C frames may lie on its system stack
}

// decodeG fails if raw is too short.
func (r *Runtime) decodeG(raw []byte) (g, bool) {
	const beingScanned = 0x1000
	at, word := &r.layout.g, r.arch.Word
	if uint64(len(raw)) < at.size {
		return g{}, false
	}
	return g{
		stack: span{word(raw[at.stack:]), word(raw[at.stack+uint64(r.arch.WordSize):])},
		m:     word(raw[at.m:]),
		sp:    word(raw[at.sp:]), pc: word(raw[at.pc:]), link: word(raw[at.link:]),
		syscallSP: word(raw[at.syscallSP:]), syscallPC: word(raw[at.syscallPC:]),
		id:        binary.LittleEndian.Uint64(raw[at.id:]),
		createdAt: word(raw[at.createdAt:]), entry: word(raw[at.entry:]),
		waiting: word(raw[at.waiting:]), defers: word(raw[at.defers:]), labels: word(raw[at.labels:]),
		since:      int64(binary.LittleEndian.Uint64(raw[at.since:])),
		status:     u32(raw, at.status) &^ beingScanned,
		waitReason: raw[at.waitReason], switches: raw[at.switches],
	}, true
}

// decodeM fails if raw is too short.
func (r *Runtime) decodeM(raw []byte) (m, bool) {
	at, word := &r.layout.m, r.arch.Word
	if uint64(len(raw)) < at.size {
		return m{}, false
	}
	return m{
		system: word(raw[at.system:]), signal: word(raw[at.signal:]), current: word(raw[at.current:]),
		tid: binary.LittleEndian.Uint64(raw[at.tid:]), next: word(raw[at.next:]), vdsoSP: word(raw[at.vdsoSP:]),
		mayHaveC: raw[at.extra] != 0 || u32(raw, at.cgoCalls) != 0,
	}, true
}
