package hotspot

import (
	"bytes"
	"regexp"
	"strconv"
	"strings"

	"github.com/fpstack/fpstack/internal/lang"
	"github.com/fpstack/fpstack/internal/printable"
	"github.com/fpstack/fpstack/internal/remote"
	"github.com/fpstack/fpstack/internal/stack"
)

// A Method leads to a ConstMethod, which is followed by its bytecodes and then its table of lines.
// Its names are indexes into its class's ConstantPool.
type methodLayout struct {
	constMethod, code                                 field // of a Method
	constants, size, flags, codeSize, name, signature field // of a ConstMethod
	constMethodSize                                   uint64
	hasLines                                          uint64
	holder                                            field // of a ConstantPool
	// The source file's name is in the ConstantPool from JDK 15, and in the InstanceKlass before.
	poolSourceFile, klassSourceFile field
}

func (l *methodLayout) read(v *vmStructs) {
	l.constMethod, l.code = v.field("Method::_constMethod"), v.field("Method::_code")
	l.constants, l.size = v.field("ConstMethod::_constants"), v.field("ConstMethod::_constMethod_size")
	l.flags, l.codeSize = v.field("ConstMethod::_flags", "ConstMethod::_flags._flags"), v.field("ConstMethod::_code_size")
	l.name, l.signature = v.field("ConstMethod::_name_index"), v.field("ConstMethod::_signature_index")
	l.constMethodSize = max(v.sizeOf("ConstMethod"), v.extent(l.constants, l.size, l.flags, l.codeSize, l.name, l.signature))
	l.hasLines = uint64(v.constant("ConstMethod::_has_linenumber_table", "ConstMethodFlags::_misc_has_linenumber_table"))
	l.holder, l.poolSourceFile = v.field("ConstantPool::_pool_holder"), v.optional("ConstantPool::_source_file_name_index")
	if !l.poolSourceFile.exists() {
		l.klassSourceFile = v.field("InstanceKlass::_source_file_name_index")
	}
}

// noBCI is the index of no bytecode.
const noBCI = -2

type method struct {
	frame          stack.Frame // with no line
	code, codeSize uint64
	lines          []lineEntry
	sites          map[int]*lang.Site // of interpreted frames, by bytecode index

	// An agent that redefines a class frees its methods with no class unloaded, so these are checked.
	constMethod           uint64
	header                []byte
	checked, checkedInEra uint64
}

type lineEntry struct{ bci, line int32 }

// method returns the Method at addr, or nil if there is none.
func (v *vm) method(addr uint64) *method {
	m := v.methods[addr]
	if m != nil && (m.checked == v.epoch || v.counters.trusts(m.checkedInEra)) {
		return m
	}
	l := &v.layout.method
	constMethod, hasPointer := l.constMethod.read(v.memory.Reader, addr)
	header, ok := v.memory.Struct(constMethod, l.constMethodSize)
	if !hasPointer || !ok {
		return nil
	}
	if m == nil || m.constMethod != constMethod || !bytes.Equal(m.header, header.Data) {
		m = v.readConstMethod(constMethod, header)
		if m == nil {
			return nil
		}
		v.counters.learntIn = v.counters.captures
	}
	m.checked, m.checkedInEra = v.epoch, v.counters.trusted
	return v.methods.Put(addr, m)
}

// hiddenSuffix is what the VM adds to the name of a class that it has made up, such as a lambda's.
var hiddenSuffix = regexp.MustCompile(`(\$\d+)?/0x[0-9a-f]+$`)

func (v *vm) readConstMethod(addr uint64, header remote.Struct) *method {
	l := &v.layout.method
	pool := l.constants.of(header)
	holder, hasHolder := l.holder.read(v.memory.Reader, pool)
	name, hasName := v.poolSymbol(pool, l.name.of(header))
	descriptor, hasDescriptor := v.poolSymbol(pool, l.signature.of(header))
	if !hasHolder || !hasName || !hasDescriptor {
		return nil
	}
	class := v.klass(holder)
	signature, ok := spellSignature(descriptor)
	if class == nil || !ok {
		return nil
	}
	m := &method{
		frame: stack.Frame{Function: class.name + "." + name, Signature: printable.Cut(signature, maxName), Lang: stack.Java},
		code:  addr + l.constMethodSize, codeSize: l.codeSize.of(header), constMethod: addr, header: header.Data,
	}
	if strings.Contains(class.name, "/") { // the address would keep two runs from being compared
		m.frame.Short = hiddenSuffix.ReplaceAllString(class.name, "") + "." + name
	}
	index, ok := l.poolSourceFile.read(v.memory.Reader, pool)
	if !ok {
		index, ok = l.klassSourceFile.read(v.memory.Reader, holder)
	}
	if ok && index != 0 {
		m.frame.File, _ = v.poolSymbol(pool, index) // a frame can do without
	}
	if l.flags.of(header)&l.hasLines != 0 {
		table := m.code + m.codeSize
		m.lines = v.readLines(table, addr+l.size.of(header)*word-table)
	}
	m.frame.StartLine = m.line(0)
	return m
}

func (v *vm) readLines(addr, most uint64) (lines []lineEntry) {
	const longest, wide = 1 << 18, 0xff
	most = min(most, longest)
	if !v.searching.Afford(int64(most)) {
		return nil
	}
	s := v.streamAt(addr, most)
	var at lineEntry
	for b := s.nextByte(); b != 0; b = s.nextByte() {
		if b == wide {
			at.bci += int32(s.nextSigned())
			at.line += int32(s.nextSigned())
		} else {
			at.bci += int32(b >> 3)
			at.line += int32(b & 7)
		}
		lines = append(lines, at)
	}
	if s.failed {
		return nil
	}
	return lines
}

// line returns zero if the bytecode has none. The table is in no order.
func (m *method) line(bci int) int {
	if bci == noBCI {
		return 0
	}
	bci = max(bci, 0) // the entry of a synchronized method is at -1
	var best lineEntry
	for _, entry := range m.lines {
		if int(entry.bci) == bci {
			return int(entry.line)
		}
		if int(entry.bci) < bci && entry.bci >= best.bci {
			best = entry
		}
	}
	return int(best.line)
}

func (m *method) call(bci int) stack.Frame {
	call := m.frame
	call.Line = m.line(bci)
	return call
}

// bci returns the index of the bytecode that a pointer is at.
func (m *method) bci(bcp uint64) (int, bool) { return int(bcp - m.code), bcp-m.code < m.codeSize }

// site returns the one Site for these calls, however often and wherever they are compiled.
func (v *vm) site(calls ...stack.Frame) *lang.Site {
	var key []byte
	for i := range calls {
		c := &calls[i]
		key = append(append(append(key, c.Function...), c.Signature...), c.File...)
		key = append(strconv.AppendInt(append(key, ':'), int64(c.Line), 10), 0)
	}
	if site := v.sites[string(key)]; site != nil {
		return site
	}
	return v.sites.Put(string(key), &lang.Site{Calls: calls})
}
