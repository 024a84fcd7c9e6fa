package hotspot

import (
	"bytes"
	"fmt"

	"github.com/fpstack/fpstack/internal/lang"
	"github.com/fpstack/fpstack/symbols"
)

// maxRows bounds each of the VM's tables, which have one or two thousand.
const maxRows = 1 << 14

// memory reads the VM. After a failure err stays set, so a chain of reads needs one check at its end.
type memory struct {
	*lang.Process
	image *symbols.Image
	err   error
}

func (m *memory) fail(format string, args ...any) {
	if m.err == nil {
		m.err = fmt.Errorf(format, args...)
	}
}

func (m *memory) bytes(addr uint64, size int) []byte {
	data := make([]byte, size)
	if m.err == nil {
		if n, _ := m.Memory.ReadAt(data, int64(addr)); n < size {
			m.fail("%#x cannot be read", addr)
		}
	}
	return data
}

// number reads an unsigned integer of up to eight bytes.
func (m *memory) number(addr uint64, size int) uint64 {
	var padded [word]byte
	copy(padded[:], m.bytes(addr, size))
	return m.Arch.Word(padded[:])
}

func (m *memory) word(addr uint64) uint64 { return m.number(addr, word) }

// literal returns a C string of libjvm's own, from the file; nil if there is none.
func (m *memory) literal(addr uint64) []byte {
	const longest = 256
	data := m.image.Bytes(addr - m.image.Bias)
	text, _, _ := bytes.Cut(data[:min(len(data), longest)], []byte{0})
	return text
}

func (m *memory) exported(name string) uint64 {
	symbol, ok := m.image.Exported(name)
	if !ok {
		m.fail("it does not export %s", name)
	}
	return m.word(symbol.Addr + m.image.Bias)
}

// rows visits the rows of an array until visit returns false. It is given a reader of the row's words.
func (m *memory) rows(addr, stride uint64, visit func(column func(offset uint64) uint64) bool) {
	const page, maxStride = 4096, 256
	if stride < word || stride > maxStride {
		m.fail("a table has rows of %d bytes", stride)
		return
	}
	var buffer [page]byte
	var data []byte
	column := func(offset uint64) uint64 {
		if offset > stride-word {
			return 0
		}
		return m.Arch.Word(data[offset:])
	}
	for row := uint64(0); row < maxRows && m.err == nil; row, data = row+1, data[stride:] {
		if uint64(len(data)) < stride {
			n, _ := m.Memory.ReadAt(buffer[:], int64(addr+row*stride)) // the count is the report
			if data = buffer[:n]; uint64(n) < stride {
				m.fail("the table at %#x cannot be read", addr)
				return
			}
		}
		if !visit(column) {
			return
		}
	}
	m.fail("the table at %#x has more than %d rows", addr, maxRows)
}

// describe reads the tables that the VM keeps for debuggers. They give "Type" its
// size, and "Type::field" its offset or, if it is static, its address.
func (m *memory) describe() map[string]uint64 {
	described := make(map[string]uint64, 2048)
	field := func(name string) uint64 { return m.exported("gHotSpotVMStructEntry" + name) }
	typeName, fieldName := field("TypeNameOffset"), field("FieldNameOffset")
	offset, address := field("OffsetOffset"), field("AddressOffset")
	m.rows(m.exported("gHotSpotVMStructs"), field("ArrayStride"), func(column func(uint64) uint64) bool {
		name := string(m.literal(column(typeName))) + "::" + string(m.literal(column(fieldName)))
		described[name] = column(offset) | column(address) // the other is zero
		return column(typeName) != 0
	})
	typeName, size := m.exported("gHotSpotVMTypeEntryTypeNameOffset"), m.exported("gHotSpotVMTypeEntrySizeOffset")
	m.rows(m.exported("gHotSpotVMTypes"), m.exported("gHotSpotVMTypeEntryArrayStride"), func(column func(uint64) uint64) bool {
		described[string(m.literal(column(typeName)))] = column(size)
		return column(typeName) != 0
	})
	return described
}

// A vm is what we need to know of one that has started.
type vm struct {
	keepsFramePointer            bool
	interpreter, interpreterSize uint64
	callStubReturn               uint64 // where Java returns to the C++ that called it

	heaps []codeHeap
	// Offsets in a code heap's block and its blob.
	blockHeader, blobName, blobMethod, compileID uint64
	// Offsets on the way from a Method to its names.
	constMethod, pool, nameIndex, signatureIndex, poolHeader, holder, className, symbolLength, symbolBody uint64
}

func (m *memory) readVM() (*vm, error) {
	described := m.describe()
	need := func(names ...string) uint64 {
		for _, name := range names {
			if value, ok := described[name]; ok {
				return value
			}
		}
		m.fail("it does not describe %s", names[0])
		return 0
	}
	queue := m.word(need("AbstractInterpreter::_code"))
	v := &vm{
		interpreter: m.word(queue + need("StubQueue::_stub_buffer")), interpreterSize: m.number(queue+need("StubQueue::_buffer_limit"), 4),
		callStubReturn: m.word(need("StubRoutines::_call_stub_return_address")),

		heaps: m.readHeaps(need), blockHeader: need("HeapBlock"), blobName: need("CodeBlob::_name"),
		blobMethod: need("CompiledMethod::_method", "nmethod::_method"), compileID: need("nmethod::_compile_id"),

		constMethod: need("Method::_constMethod"), pool: need("ConstMethod::_constants"),
		nameIndex: need("ConstMethod::_name_index"), signatureIndex: need("ConstMethod::_signature_index"),
		poolHeader: need("ConstantPool"), holder: need("ConstantPool::_pool_holder"), className: need("Klass::_name"),
		symbolLength: need("Symbol::_length"), symbolBody: need("Symbol::_body"),
	}
	name, value := need("JVMFlag::_name"), need("JVMFlag::_addr")
	m.rows(m.word(need("JVMFlag::flags")), need("JVMFlag"), func(column func(uint64) uint64) bool {
		if string(m.literal(column(name))) == "PreserveFramePointer" {
			v.keepsFramePointer = m.number(column(value), 1) != 0
			return false
		}
		return column(name) != 0
	})
	return v, m.err
}
