package golang

import (
	"encoding/binary"
	"slices"
	"strings"
)

// A deferred call is a closure: the address of some code, and then what it has captured.
// For "defer mu.Unlock()" the code is a wrapper, whose data says what it wraps, and mu follows.
//
// Most are open-coded: the function has a slot in its frame for each, and a byte that says
// which are pending. The others have a record in a list that starts at g._defer.

// maxDefers bounds the records that are read of one goroutine.
const maxDefers = 1 << 12

// A pendingUnlock is a deferred Unlock or RUnlock that has yet to run.
type pendingUnlock struct {
	lock   uint64
	shared bool
	path   []position // the frames from the innermost to the one that deferred it
}

// openDefers is where a function has its open-coded defers, as distances below its locals' top.
type openDefers struct {
	bits  uint64
	slots []uint64 // by the number of the bit
}

// pendingUnlocks returns those of a goroutine whose frames are path.
func (r *Runtime) pendingUnlocks(g *g, path []position, memory words) (found []pendingUnlock) {
	word := uint64(r.arch.WordSize)
	var kept []position
	consider := func(frame int, slot uint64) {
		closure, _ := memory.Word(slot)
		code, ok := memory.Word(closure)
		if !ok {
			return
		}
		method := r.wrappedBy(code)
		lock, ok := memory.Word(closure + word)
		if ok && slices.Contains([]string{"sync.(*Mutex).Unlock", "sync.(*RWMutex).Unlock", "sync.(*RWMutex).RUnlock"}, method) {
			if kept == nil {
				kept = slices.Clone(path)
			}
			found = append(found, pendingUnlock{lock, strings.HasSuffix(method, ".RUnlock"), kept[:frame+1]})
		}
	}
	for i, at := range path {
		p := r.frameInfo(at.pc, at.exact)
		if p == nil || !p.defers || p.frameSize <= int32(word) { // that small, its frame is not set up
			continue
		}
		top, open := at.sp+r.localsTop(p), r.openDefersOf(p)
		bits, _ := memory.Word(top - open.bits)
		for bit, slot := range open.slots {
			if bits>>bit&1 != 0 {
				consider(i, top-slot)
			}
		}
	}
	at, frame := &r.layout.deferred, 0
	for record, n := g.defers, 0; record != 0 && n < maxDefers; n++ {
		sp, ok := memory.Word(record + at.sp)
		for frame < len(path) && path[frame].sp < sp {
			frame++
		}
		if !ok || frame == len(path) {
			break
		}
		if path[frame].sp == sp {
			consider(frame, record+at.closure)
		}
		record, _ = memory.Word(record + at.next)
	}
	return found
}

// localsTop returns how far above sp a frame's locals end.
func (r *Runtime) localsTop(p *pcInfo) uint64 {
	if r.machine.framed && p.frameSize > 0 {
		return uint64(p.frameSize) - uint64(r.arch.WordSize)
	}
	return uint64(p.frameSize)
}

func (r *Runtime) openDefersOf(p *pcInfo) *openDefers {
	const most = 8
	if p.openDefers != nil {
		return p.openDefers
	}
	open := &openDefers{}
	p.openDefers = open
	r.withFunction(p.module, p.addr, func(f function) {
		data := f.funcData(openDeferData)
		if len(data) == 0 {
			return
		}
		next := func() uint64 {
			value, n := binary.Uvarint(data)
			data = data[max(n, 0):]
			return value
		}
		open.bits = next()
		if r.minor < 22 { // a count, and then each slot, the last first
			for range min(next(), most) {
				open.slots = append(open.slots, next())
			}
			slices.Reverse(open.slots)
			return
		}
		first := next()
		for i := range uint64(most) {
			open.slots = append(open.slots, first-i*uint64(r.arch.WordSize))
		}
	})
	return open
}

// wrappedBy returns the function that a closure's code only passes its call on to, or "".
func (r *Runtime) wrappedBy(code uint64) string {
	p := r.infoAt(code)
	if p == nil || code != p.code.lo {
		return ""
	}
	if p.wrapped == nil {
		p.wrapped = new(string)
		r.withFunction(p.module, code, func(f function) {
			if method, isValue := strings.CutSuffix(f.name(), "-fm"); isValue {
				*p.wrapped = method
			} else if data := f.funcData(wrappedData); len(data) > 0 {
				*p.wrapped = r.functionName(p.module.text.lo + uint64(u32(data, 0)))
			}
		})
	}
	return *p.wrapped
}
