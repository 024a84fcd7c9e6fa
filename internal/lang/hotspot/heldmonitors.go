package hotspot

import "github.com/fpstack/fpstack/internal/remote"

// maxMonitors bounds those of one frame, and of one scope.
const maxMonitors = 256

// hasLocks reports whether lockedIn may find anything in a frame.
func (w *walk) hasLocks(f *frame) bool {
	switch {
	case f.site == nil || f.site == unknownSite:
		return false
	case f.blob.kind == interpreterBlob:
		top, bottom := w.vm.monitorBlock(f, w.stack)
		return top < bottom
	}
	return f.blob.nmethod.locking[f.scope]
}

// lockedIn visits the objects that a frame of a stack has locked, or is about to. It runs within atOnce.
func (v *vm) lockedIn(f *frame, visit func(object)) {
	switch {
	case f.site == nil || f.site == unknownSite:
	case f.blob.kind == interpreterBlob:
		v.lockedInInterpreter(f, visit)
	case f.blob.nmethod.locking[f.scope]:
		for d, n := (scopeDesc{sender: f.scope}), 0; d.sender != noScope && n < maxInlined; n++ {
			var ok bool
			d, ok = v.readScope(f.blob.nmethod, d.sender)
			if !ok {
				return
			}
			v.lockedInScope(f, d.monitors, visit)
		}
	}
}

// monitorBlock returns where an interpreted frame has its BasicObjectLocks, which lie below its fixed slots.
func (v *vm) monitorBlock(f *frame, stack remote.Reader) (top, bottom uint64) {
	bottom = f.fp - v.machine.monitorsSlot
	top, ok := stack.Word(bottom)
	switch {
	case !ok:
		return bottom, bottom
	case int64(top) < 0: // from JDK 22 it counts words from the frame pointer
		top = f.fp + top*word
	}
	return top, bottom
}

func (v *vm) lockedInInterpreter(f *frame, visit func(object)) {
	const size, objectAt = 2 * word, word
	for top, bottom := v.monitorBlock(f, v.memory.Reader); top < bottom && bottom-top <= maxMonitors*size; top += size {
		if o, ok := v.heap.object(v.heap.loadRoot(v.memory.Reader, top+objectAt)); ok {
			visit(o)
		}
	}
}

// lockedInScope reads the MonitorValues of a ScopeDesc.
func (v *vm) lockedInScope(f *frame, offset uint32, visit func(object)) {
	const inLocation, constantOop, longestEntry = 0, 2, 3*longestUnsigned5 + 1
	if offset == noScope {
		return
	}
	n := f.blob.nmethod
	s := v.streamAt(n.scopes+uint64(offset), remote.LineSize)
	for count := min(s.next(), remote.LineSize/longestEntry); count > 0; count-- {
		s.next() // where the lock is
		kind, value := s.next(), s.next()
		eliminated := s.nextByte() != 0
		var addr uint64
		var ok bool
		switch {
		case s.failed:
			return
		case eliminated: // no other thread can have the object, so the compiler takes no lock
		case kind == inLocation:
			addr, ok = v.oopInLocation(f, value)
		case kind == constantOop:
			addr, ok = v.heap.loadRoot(v.memory.Reader, n.oops+uint64(value-1)*word)
		default:
			return // it has a length that we do not know
		}
		if o, ok := v.heap.object(addr, ok); ok {
			visit(o)
		}
	}
}

// oopInLocation reads a Location: a type, a bit for a register, and a slot or a register's number.
func (v *vm) oopInLocation(f *frame, location uint32) (uint64, bool) {
	const typeMask, numberShift, slotSize = 15, 5, 4
	l, number := &v.layout.nmethod, location>>numberShift
	// Of the registers only the frame pointer outlives a call.
	value, ok := f.fp, number == v.machine.fpVMReg
	if location&l.registerLocation == 0 {
		value, ok = v.memory.Word(f.sp + uint64(number)*slotSize)
	}
	switch {
	case !ok:
	case location&typeMask == l.narrowOopLocation:
		return v.heap.resolve(v.memory.Reader, v.heap.oops.decode(uint64(uint32(value))))
	case location&typeMask == l.oopLocation:
		return v.heap.resolve(v.memory.Reader, value)
	}
	return 0, false
}

// heldMonitors names those that the thread's frames have locked, but for the one that it waits for or on.
func (s *standstill) heldMonitors() (held []string, ok bool) {
	v := s.vm
	seen := map[uint64]bool{}
	for _, monitor := range [...]uint64{s.then.pendingMonitor, s.then.waitingMonitor} {
		if monitor != 0 {
			o, ok := v.monitorsObject(monitor)
			if !ok {
				return nil, false
			}
			seen[o.addr] = true
		}
	}
	_, same := s.now(func(f *frame) {
		if !s.then.stackHolds(f.sp) {
			return // a frozen frame may have its oops compressed
		}
		v.lockedIn(f, func(o object) {
			if !seen[o.addr] {
				seen[o.addr] = true
				held = append(held, "monitor of "+v.heap.className(o))
			}
		})
	})
	after, ok := v.currentThread(s.then)
	if !same || !ok || after.anchor.sp != s.then.anchor.sp {
		return nil, false
	}
	return held, true
}
