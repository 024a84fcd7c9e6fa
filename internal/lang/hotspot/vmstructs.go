package hotspot

import (
	"bytes"
	"fmt"
	"strings"

	"github.com/fpstack/fpstack/internal/remote"
	"github.com/fpstack/fpstack/symbols"
)

const (
	// maxRows bounds each of the VM's tables, which have one or two thousand.
	maxRows = 1 << 14
	// maxOffset bounds a structure. The largest that we read, a JavaThread, has some 2,000 bytes.
	maxOffset = 1 << 14
)

// vmStructs is the tables that the VM keeps for debuggers. The loader and the VM's constructors
// fill them in, so they are read from a process; but what they say is true of the file.
type vmStructs struct {
	memory remote.Reader
	libjvm *symbols.Image

	entries   map[string]vmStructEntry // by "Type::field"
	sizes     map[string]uint64        // by type
	constants map[string]int64
	// err is the first thing that was lacking, so that a run of look-ups needs one check at its end.
	err error
}

type vmStructEntry struct {
	typeName        string
	offset, address uint64 // a static field has an address
}

func (v *vmStructs) fail(format string, args ...any) {
	if v.err == nil {
		v.err = fmt.Errorf(format, args...)
	}
}

// literal returns one of libjvm's own C strings, from the file.
func literal(libjvm *symbols.Image, addr uint64) string {
	const longest = 256
	data := libjvm.Bytes(addr - libjvm.Bias)
	text, _, _ := bytes.Cut(data[:min(len(data), longest)], []byte{0})
	return string(text)
}

// exported reads the variable gHotSpotVM<name>.
func (v *vmStructs) exported(name string) uint64 {
	symbol, found := v.libjvm.Exported("gHotSpotVM" + name)
	value, ok := v.memory.Word(symbol.Addr + v.libjvm.Bias)
	if !found || !ok {
		v.fail("it does not export gHotSpotVM%s", name)
	}
	return value
}

// rows visits a table up to the row with no name. It passes the name, which is the first column, and then the others.
func (v *vmStructs) rows(addr, stride uint64, columns []uint64, visit func(name string, values []uint64)) {
	const batch, maxStride = 256, 256
	for _, column := range columns {
		if stride > maxStride || column >= stride {
			v.fail("a table has a column at %d, in rows of %d bytes", column, stride)
		}
	}
	values := make([]uint64, len(columns))
	for first := uint64(0); first < maxRows && v.err == nil; first += batch {
		// An int in the last column is read as a word too.
		table := remote.Struct{Data: v.memory.Prefix(addr+first*stride, batch*stride+word)}
		for row := uint64(0); row < batch*stride; row += stride {
			if row+stride+word > uint64(len(table.Data)) {
				v.fail("the table at %#x cannot be read", addr)
				return
			}
			for i, column := range columns {
				values[i] = table.Uint(row+column, word)
			}
			if values[0] == 0 {
				return
			}
			visit(literal(v.libjvm, values[0]), values[1:])
		}
	}
	v.fail("the table at %#x has more than %d rows", addr, maxRows)
}

// table visits gHotSpotVM<kind>s.
func (v *vmStructs) table(kind string, columns []string, visit func(name string, values []uint64)) {
	offsets := make([]uint64, len(columns))
	for i, column := range columns {
		offsets[i] = v.exported(kind + "Entry" + column + "Offset")
	}
	v.rows(v.exported(kind+"s"), v.exported(kind+"EntryArrayStride"), offsets, visit)
}

func readVMStructs(memory remote.Reader, libjvm *symbols.Image) *vmStructs {
	v := &vmStructs{
		memory: memory, libjvm: libjvm,
		entries: make(map[string]vmStructEntry, 1024), sizes: make(map[string]uint64, 1024), constants: make(map[string]int64, 512),
	}
	if _, ok := libjvm.Exported("gHotSpotVMStructs"); !ok {
		v.fail("it does not export gHotSpotVMStructs, so it is not HotSpot")
	}
	v.table("Struct", []string{"TypeName", "FieldName", "TypeString", "Offset", "Address"}, func(name string, values []uint64) {
		v.entries[name+"::"+literal(libjvm, values[0])] = vmStructEntry{literal(libjvm, values[1]), values[2], values[3]}
	})
	v.table("Type", []string{"TypeName", "Size"}, func(name string, values []uint64) { v.sizes[name] = values[0] })
	v.table("IntConstant", []string{"Name", "Value"}, func(name string, values []uint64) { v.constants[name] = int64(int32(values[0])) })
	v.table("LongConstant", []string{"Name", "Value"}, func(name string, values []uint64) { v.constants[name] = int64(values[0]) })
	return v
}

// A field is a place in a structure, or a static one's place in libjvm's file. It is zero if this JVM lacks it.
type field struct {
	offset uint64
	size   int
}

func (f field) exists() bool { return f.size != 0 }

// of returns the field's value in a structure that was read whole.
func (f field) of(s remote.Struct) uint64 { return s.Uint(f.offset, f.size) }

// signed is of for a field that may be negative.
func (f field) signed(s remote.Struct) int64 {
	unused := 64 - 8*f.size
	return int64(f.of(s)<<unused) >> unused
}

// read reads the field of the structure at base. The base of a static field is libjvm's bias.
func (f field) read(memory remote.Reader, base uint64) (uint64, bool) {
	value, ok := memory.Uint(base+f.offset, f.size)
	return value, ok && f.exists()
}

// optional returns a field by the first of its names that this JVM has.
func (v *vmStructs) optional(names ...string) field {
	for _, name := range names {
		entry, ok := v.entries[name]
		if !ok {
			continue
		}
		f := field{entry.offset, word}
		if size := v.sizes[entry.typeName]; size > 0 && size < word && !strings.HasSuffix(entry.typeName, "*") {
			f.size = int(size)
		}
		if entry.address != 0 {
			f.offset = entry.address - v.libjvm.Bias
		}
		return f
	}
	return field{}
}

// field is optional for one that we cannot do without.
func (v *vmStructs) field(names ...string) field {
	f := v.optional(names...)
	if !f.exists() {
		v.fail("it does not describe %s", names[0])
	}
	return f
}

// isHandle reports whether a field leads to an oop, where older JVMs have the oop itself.
func (v *vmStructs) isHandle(name string) bool { return v.entries[name].typeName == "OopHandle" }

func (v *vmStructs) sizeOf(names ...string) uint64 {
	for _, name := range names {
		if size := v.sizes[name]; size > 0 && size <= maxOffset {
			return size
		}
	}
	v.fail("it does not describe %s", names[0])
	return 0
}

func (v *vmStructs) constant(names ...string) int64 {
	for _, name := range names {
		if value, ok := v.constants[name]; ok {
			return value
		}
	}
	v.fail("it does not define %s", names[0])
	return 0
}

// extent returns how much of a structure must be read for these fields.
func (v *vmStructs) extent(fields ...field) (size uint64) {
	for _, f := range fields {
		if f.offset > maxOffset {
			v.fail("a field is at offset %d", f.offset)
		}
		size = max(size, f.offset+uint64(f.size))
	}
	return size
}

// flags returns where each of the VM's -XX options has its value, as static fields of one byte.
func (v *vmStructs) flags() map[string]field {
	flags := make(map[string]field, 1024)
	table, _ := v.field("JVMFlag::flags", "Flag::flags").read(v.memory, v.libjvm.Bias) // rows reports a failure
	columns := []uint64{v.field("JVMFlag::_name", "Flag::_name").offset, v.field("JVMFlag::_addr", "Flag::_addr").offset}
	v.rows(table, v.sizeOf("JVMFlag", "Flag"), columns, func(name string, values []uint64) {
		flags[name] = field{values[0] - v.libjvm.Bias, 1}
	})
	return flags
}
