package hotspot

import (
	"cmp"
	"slices"

	"github.com/fpstack/fpstack/internal/lang"
	"github.com/fpstack/fpstack/internal/remote"
)

// An nmethod is a compiled method. Its debug information follows the code up to JDK 22, and has moved out since.
type nmethodLayout struct {
	method, compileID, origPC                        field
	stubs, exceptionHandler                          field
	deoptHandler, deoptMHHandler                     field // addresses in JDK 9 to 22, else offsets
	pcs, pcsEnd, scopes, oops, metadata              field // scopes is an address in JDK 9 to 22; the rest are offsets
	immutableData, mutableData, relocationSize       field
	extent                                           uint64
	pcOffset, scopeOffset                            field // of a PcDesc
	pcDescSize                                       uint64
	narrowOopLocation, oopLocation, registerLocation uint32
}

func (l *nmethodLayout) read(v *vmStructs) {
	l.method, l.compileID = v.field("nmethod::_method", "CompiledMethod::_method"), v.field("nmethod::_compile_id")
	l.stubs = v.field("nmethod::_stub_offset")
	l.origPC, l.exceptionHandler = v.field("nmethod::_orig_pc_offset"), v.field("nmethod::_exception_offset")
	l.deoptHandler = v.field("nmethod::_deopt_handler_offset", "CompiledMethod::_deopt_handler_begin", "nmethod::_deoptimize_offset")
	l.deoptMHHandler = v.field("nmethod::_deopt_mh_handler_offset", "CompiledMethod::_deopt_mh_handler_begin", "nmethod::_deoptimize_mh_offset")
	l.pcs, l.scopes = v.field("nmethod::_scopes_pcs_offset"), v.field("nmethod::_scopes_data_offset", "CompiledMethod::_scopes_data_begin")
	l.immutableData, l.mutableData = v.optional("nmethod::_immutable_data"), v.optional("CodeBlob::_mutable_data")
	if l.immutableData.exists() {
		l.pcsEnd, l.oops = l.scopes, v.field("CodeBlob::_data_offset")
	} else {
		l.pcsEnd, l.oops = v.field("nmethod::_dependencies_offset"), v.field("nmethod::_oops_offset")
	}
	if l.mutableData.exists() {
		l.relocationSize = v.field("CodeBlob::_relocation_size")
	} else {
		l.metadata = v.field("nmethod::_metadata_offset")
	}
	l.extent = v.extent(l.method, l.compileID, l.origPC, l.stubs, l.exceptionHandler, l.deoptHandler, l.deoptMHHandler,
		l.pcs, l.pcsEnd, l.scopes, l.oops, l.metadata, l.immutableData, l.mutableData, l.relocationSize)

	l.pcOffset, l.scopeOffset = v.field("PcDesc::_pc_offset"), v.field("PcDesc::_scope_decode_offset")
	l.pcDescSize = max(v.sizeOf("PcDesc"), v.extent(l.pcOffset, l.scopeOffset))
	l.oopLocation, l.narrowOopLocation = uint32(v.constant("Location::oop")), uint32(v.constant("Location::narrowoop"))
	l.registerLocation = uint32(v.constant("Location::WHERE_MASK"))
}

type nmethod struct {
	method uint64
	origPC uint64 // where a deoptimized frame keeps the pc that it had, from its sp
	// The method's code is followed by stubs for some of its calls, and then by the handlers.
	stubs, exceptionHandler, deoptHandler, deoptMHHandler uint64
	scopes, oops, metadata                                uint64
	pcDescs                                               []pcDesc
	sites                                                 map[uint32]*lang.Site    // by scope
	locking                                               lang.Cache[uint32, bool] // those of its scopes that are within a synchronized block
	nearby                                                lang.Cache[uint64, uint32]
}

// A pcDesc says which calls are in progress at a pc. There is one after every call that can reach a safepoint.
type pcDesc struct {
	offset uint32 // of the pc, from the beginning of the code
	scope  uint32 // the offset of the innermost ScopeDesc
}

// noScope is that of a pc in the outermost method, at no known bytecode.
const noScope = 0

func (v *vm) newNmethod(b *codeBlob, header remote.Struct) *nmethod {
	l := &v.layout.nmethod
	within := func(base uint64, f field) uint64 {
		if f.size == word {
			return f.of(header)
		}
		return base + uint64(f.signed(header))
	}
	n := &nmethod{
		method: l.method.of(header), origPC: l.origPC.of(header), oops: within(b.addr, l.oops), sites: map[uint32]*lang.Site{},
		stubs: within(b.addr, l.stubs), exceptionHandler: within(b.addr, l.exceptionHandler),
		deoptHandler: within(b.addr, l.deoptHandler), deoptMHHandler: within(b.addr, l.deoptMHHandler),
	}
	tables := b.addr
	n.metadata = b.addr + l.metadata.of(header)
	if l.immutableData.exists() {
		tables, n.metadata = l.immutableData.of(header), n.oops+l.metadata.of(header)
	}
	if l.mutableData.exists() {
		n.metadata = l.mutableData.of(header) + l.relocationSize.of(header)
	}
	n.scopes = within(tables, l.scopes)
	if b.kind == compiledMethod {
		n.pcDescs = v.readPcDescs(within(tables, l.pcs), within(tables, l.pcsEnd))
	}
	return n
}

func (v *vm) readPcDescs(start, end uint64) []pcDesc {
	const maxSize = 4 << 20
	l := &v.layout.nmethod
	if end-start > maxSize || !v.searching.Afford(int64(end-start)) {
		return nil
	}
	data, _ := v.memory.Bytes(start, end-start) // with none, no frame of it is believed
	descs := make([]pcDesc, 0, uint64(len(data))/l.pcDescSize)
	for ; uint64(len(data)) >= l.pcDescSize; data = data[l.pcDescSize:] {
		s := remote.Struct{Data: data}
		if scope := uint32(l.scopeOffset.of(s)); scope != noScope { // those at the two ends have none
			descs = append(descs, pcDesc{uint32(l.pcOffset.of(s)), scope})
		}
	}
	v.holdBlobBytes(len(descs) * word)
	return descs
}

// scopeBetween returns the scope of the first pcDesc from one address to another, both included.
func (b *codeBlob) scopeBetween(from, to uint64) (uint32, bool) {
	descs := b.nmethod.pcDescs
	i, _ := slices.BinarySearchFunc(descs, from-b.codeBegin, func(d pcDesc, offset uint64) int { return cmp.Compare(uint64(d.offset), offset) })
	if i == len(descs) || uint64(descs[i].offset) > to-b.codeBegin {
		return noScope, false
	}
	return descs[i].scope, true
}

func (b *codeBlob) scopeAt(pc uint64) (uint32, bool) { return b.scopeBetween(pc, pc) }

// isDeoptHandler reports whether a return address is the one that the VM puts in a frame which it has deoptimized.
func (n *nmethod) isDeoptHandler(pc uint64) bool {
	return pc == n.deoptHandler || pc == n.deoptMHHandler
}

// scopeOfReturn returns the scope of a frame at sp that is in a call.
func (b *codeBlob) scopeOfReturn(stack remote.Reader, pc, sp uint64) (uint32, bool) {
	if !b.nmethod.isDeoptHandler(pc) {
		return b.scopeAt(pc)
	}
	original, ok := stack.Word(sp + b.nmethod.origPC)
	if !ok {
		return noScope, false
	}
	return b.scopeAt(original)
}
