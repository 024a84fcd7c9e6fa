package ruby

import (
	"errors"
	"fmt"

	"github.com/fpstack/fpstack/internal/lang/getter"
	"github.com/fpstack/fpstack/internal/lang/interp"
	"github.com/fpstack/fpstack/internal/remote"
)

// A vm is what has been derived from one process. None of it changes while the process lives.
type vm struct {
	*layout
	addr uint64

	gcCount, gcFlags uint64 // addresses
	symbols          uint64 // the address of the array of names, by ID

	ractorNode, ractorThreads uint64 // offsets in a ractor
	queue                     uint64 // the offset of pending_interrupt_queue in a thread
	classPath, classAttached  uint64 // offsets in a class, from 3.3
}

// ractorSize is more than any ractor has.
const ractorSize = 1024

// findVM follows the getters of the garbage collector's state, which lead through
// the VM. It finds each field that may have moved by a value that it is known to have.
func (r *runtime) findVM() (*vm, error) {
	count, err := getter.Follow(r.now, r.address("rb_gc_count"))
	if err != nil {
		return nil, fmt.Errorf("rb_gc_count: %w", err)
	}
	flags, err := getter.Follow(r.now, r.address("rb_during_gc"))
	if err != nil {
		return nil, fmt.Errorf("rb_during_gc: %w", err)
	}
	v := &vm{layout: r.layout}
	for _, load := range count {
		if owner, _ := r.now.Follow(load.Value, vmMainThread, threadVM); owner != 0 && owner == load.Value {
			v.addr = owner
		}
	}
	if v.addr == 0 || len(flags) == 0 {
		return nil, errors.New("no VM was found")
	}
	v.gcCount, v.gcFlags = count[len(count)-1].Addr, flags[len(flags)-1].Addr
	h := heap{vm: v, Reader: remote.NewCache(r.process.Memory, r.process.Arch).Reader}
	switch {
	case !h.deriveRactor():
		return nil, errors.New("no list of threads was found")
	case !h.deriveThread():
		return nil, errors.New("the main thread is not as expected")
	case !h.findSymbols(interp.Variables(r.process.Space, r.image)):
		return nil, errors.New("no table of symbols was found")
	case v.series >= v3_3 && !h.deriveClass(r.address("rb_cObject")):
		return nil, errors.New("the class Object is not as expected")
	}
	return v, nil
}

// deriveRactor uses that the main ractor is in the VM's list, and the main thread in that ractor's.
func (h *heap) deriveRactor() bool {
	ractor, _ := h.Word(h.addr + vmMainRactor)
	thread, _ := h.Word(h.addr + vmMainThread)
	within := func(node uint64) uint64 {
		for range maxThreads {
			const previous = 8 // the oldest member is just after the head
			next, ok := h.Follow(node, previous)
			if !ok || next-ractor < ractorSize {
				return next - ractor
			}
			node = next
		}
		return ractorSize
	}
	first, _ := h.Word(h.addr + vmRactors)
	h.ractorNode, h.ractorThreads = within(first), within(thread)
	if first-ractor < ractorSize {
		h.ractorNode = first - ractor
	}
	return max(h.ractorNode, h.ractorThreads) < ractorSize
}

// deriveThread looks near the usual place for the two arrays of pending interrupts, which have no class.
func (h *heap) deriveThread() bool {
	thread, _ := h.Word(h.addr + vmMainThread)
	hiddenArray := func(at uint64) bool {
		value, _ := h.Word(at)
		array, ok := h.object(value, tArray)
		return ok && array.Word(objectClass) == 0
	}
	for _, shift := range []int64{0, -8, 8, -16, 16, -24, 24, -32, 32} {
		h.queue = h.threadQueue + uint64(shift)
		if hiddenArray(thread+h.queue) && hiddenArray(thread+h.queue+8) {
			return true
		}
	}
	return false
}

// findSymbols searches the interpreter's variables for ruby_global_symbols: the last ID given out, a
// table, and the array of names. In that array, the operator "+" has the number of its character.
func (h *heap) findSymbols(start, end uint64) bool {
	const fewestIDs, mostIDs, page = 256, 1 << 28, 4096
	for ; start < end; start += page { // it is initialised, so it comes early
		data := remote.Struct{Data: h.Prefix(start, page+16), Arch: h.Arch()}
		for at := uint64(0); at+24 <= uint64(len(data.Data)); at += 8 {
			if last := data.Word(at); last < fewestIDs || last > mostIDs || data.Word(at+8) == 0 {
				continue
			}
			h.symbols = start + at + 16
			if name, _ := h.idName('+'); name == "+" {
				return true
			}
		}
	}
	return false
}

// deriveClass uses that Object has that name, and that its singleton class is attached to it.
func (h *heap) deriveClass(variable uint64) bool {
	const classSize = 160
	class, _ := h.Word(variable)
	singleton, _ := h.Word(class + objectClass)
	for at := uint64(16); at < classSize; at += 8 {
		value, _ := h.Word(class + at)
		if name, _ := h.text(value); name == "Object" {
			h.classPath = at
		}
		if attached, _ := h.Word(singleton + at); attached == class {
			h.classAttached = at
		}
	}
	return class != 0 && h.classPath != 0 && h.classAttached != 0
}

// An epoch is a stretch of time in which no object that was in use is freed. Zero is none.
type epoch uint64

// collector returns the epoch, and whether the garbage collector is at work. An epoch
// ends when a collection starts, and when an incremental one has finished marking.
func (v *vm) collector(memory remote.Reader) (e epoch, working bool) {
	const modeMask, marking, duringGC = 3, 1, 1 << 5
	flags, ok := memory.Uint(v.gcFlags, 1)
	count, counted := memory.Word(v.gcCount)
	if !ok || !counted {
		return 0, false
	}
	e = epoch(2*count + 2)
	if flags&modeMask == marking {
		e--
	}
	return e, flags&duringGC != 0
}
