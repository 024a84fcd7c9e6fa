package hotspot

import (
	"strings"

	"github.com/fpstack/fpstack/internal/flow"
	"github.com/fpstack/fpstack/internal/lang"
	"github.com/fpstack/fpstack/internal/remote"
)

type codeBlobLayout struct {
	name, size, frameSize, frameComplete field
	// The code begins at an address in JDK 9 to 22, and at an offset in the others. The data follows it.
	codeBegin, codeOffset, dataOffset field
	extent                            uint64
}

func (l *codeBlobLayout) read(v *vmStructs) {
	l.name, l.size = v.field("CodeBlob::_name"), v.field("CodeBlob::_size")
	l.frameSize, l.frameComplete = v.field("CodeBlob::_frame_size"), v.field("CodeBlob::_frame_complete_offset")
	l.codeBegin, l.dataOffset = v.optional("CodeBlob::_code_begin"), v.field("CodeBlob::_data_offset")
	if !l.codeBegin.exists() {
		l.codeOffset = v.field("CodeBlob::_code_offset")
	}
	l.extent = v.extent(l.name, l.size, l.frameSize, l.frameComplete, l.codeBegin, l.codeOffset, l.dataOffset)
}

// A blobKind says how to find the caller of a blob's code.
type blobKind uint8

const (
	// plainStub returns to its caller, or takes down its frame and jumps to another stub.
	plainStub blobKind = iota
	// dispatchStub ends in a jump to the method that was called, with the stack as the call left it.
	dispatchStub
	// adapter moves the arguments, and so the return address, on the way to or from the interpreter.
	adapter
	// deoptimizationBlob replaces its caller's frame with interpreted ones.
	deoptimizationBlob
	// continuationStubs copy a virtual thread's frames back from the heap.
	continuationStubs
	interpreterBlob
	compiledMethod
	// nativeWrapper is the compiled way into a native method.
	nativeWrapper
)

func kindOf(name string) blobKind {
	// Later JDKs say whose a stub is.
	switch strings.TrimSuffix(strings.TrimPrefix(name, "Shared Runtime "), "_blob") {
	case "nmethod":
		return compiledMethod
	case "native nmethod":
		return nativeWrapper
	case "Interpreter":
		return interpreterBlob
	case "vtable chunks", "InlineCacheBuffer", "resolve_static_call", "resolve_virtual_call", "resolve_opt_virtual_call",
		"ic_miss_stub", "wrong_method_stub", "ic_miss", "wrong_method":
		return dispatchStub
	case "I2C/C2I adapters", "MethodHandles adapters":
		return adapter
	case "DeoptimizationBlob", "UncommonTrapBlob":
		return deoptimizationBlob
	}
	if strings.HasPrefix(name, "StubRoutines (continuation") {
		return continuationStubs
	}
	return plainStub
}

// A codeBlob is a piece of generated code.
type codeBlob struct {
	addr               uint64
	name               string
	kind               blobKind
	codeBegin, codeEnd uint64
	frameComplete      uint64 // the end of the prologue
	frameSize          uint64 // in bytes, with the return address; zero if it has no fixed one

	nmethod  *nmethod  // of a compiledMethod or a nativeWrapper
	codelets []codelet // of the interpreter
	// decoded keeps the instructions of code that is never patched.
	decoded lang.Cache[uint64, *flow.Inst]

	identity  blobIdentity
	checked   uint64 // the epoch in which it was last seen to be there
	readIn    uint64 // the capture after which it was read
	onStackIn uint64 // the last era in which it was proved to be on a stack
}

// A blobIdentity tells a blob from a later one at its address. No two compilations have one ID.
type blobIdentity struct{ name, size, compileID uint64 }

func (b *codeBlob) holds(pc uint64) bool { return b.codeBegin <= pc && pc < b.codeEnd }

// blobHeader reads the header of a blob that is in use. That of a freed one may stay intact for long.
func (v *vm) blobHeader(addr uint64, isNmethod bool) (header remote.Struct, id blobIdentity, ok bool) {
	l, size := &v.layout.codeBlob, v.layout.codeBlob.extent
	if isNmethod {
		size = max(size, v.layout.nmethod.extent)
	}
	used, ok := v.layout.codeCache.blockUsed.read(v.memory.Reader, addr-v.layout.codeCache.blockSize)
	if !ok || used == 0 {
		return header, id, false
	}
	header, ok = v.memory.Struct(addr, size)
	if !ok {
		return header, id, false
	}
	id = blobIdentity{name: l.name.of(header), size: l.size.of(header)}
	if isNmethod {
		id.compileID = v.layout.nmethod.compileID.of(header)
	}
	return header, id, true
}

func (v *vm) isCurrent(b *codeBlob) bool {
	if b.checked != v.epoch && !v.counters.trusts(b.onStackIn) {
		if _, id, ok := v.blobHeader(b.addr, b.nmethod != nil); !ok || id != b.identity {
			return false
		}
		b.checked = v.epoch
	}
	return true
}

func (v *vm) readBlob(addr uint64) *codeBlob {
	const longestName = 64
	l := &v.layout.codeBlob
	header, id, ok := v.blobHeader(addr, false)
	if !ok {
		return nil
	}
	name := literal(v.libjvm, id.name)
	if name == "" { // some are made up as the VM runs
		name, _ = v.memory.CString(id.name, longestName)
	}
	b := &codeBlob{addr: addr, name: name, kind: kindOf(name), identity: id, checked: v.epoch, readIn: v.counters.captures}
	b.codeBegin, b.codeEnd = addr+l.codeOffset.of(header), addr+l.dataOffset.of(header)
	if l.codeBegin.exists() {
		b.codeBegin = l.codeBegin.of(header)
	}
	b.frameComplete = b.codeBegin + uint64(l.frameComplete.signed(header))
	b.frameSize = uint64(max(l.frameSize.signed(header), 0)) * word
	switch b.kind {
	case compiledMethod, nativeWrapper:
		header, b.identity, ok = v.blobHeader(addr, true)
		if !ok {
			return nil
		}
		b.nmethod = v.newNmethod(b, header)
		if b.frameSize == 0 { // a method handle's intrinsic, such as linkToStatic
			b.kind = dispatchStub
		}
	case interpreterBlob:
		b.codelets = v.readCodelets()
	}
	return b
}

// codeAt returns the bytes of the instruction at pc, and some that follow.
func (v *vm) codeAt(pc uint64) []byte {
	const longest = 16
	return v.memory.Prefix(pc, longest)
}

// decode returns nil for what is no instruction.
func (v *vm) decode(b *codeBlob, pc uint64) *flow.Inst {
	if inst, ok := b.decoded[pc]; ok {
		return inst
	}
	inst, ok := v.machine.Decode(v.codeAt(pc), pc)
	if !ok || inst.Len == 0 {
		return nil
	}
	if b.nmethod == nil && b.kind != dispatchStub {
		const sizeOfOne = 128
		b.decoded.Put(pc, &inst)
		v.holdBlobBytes(sizeOfOne)
	}
	return &inst
}
