package diagnose

// This file knows how glibc (2.25 on) and musl (1.2) lay out their locks and threads.
// Any code can wait on a futex, so memory is taken for a lock only if the call is the
// one that libc makes for it, and every field is as libc leaves it while it is held.

import (
	"fmt"

	"github.com/fpstack/fpstack/internal/stack"
)

// The parts of a lock word that holds its owner, as the kernel defines them.
const (
	hasWaiters = 0x80000000
	ownerDied  = 0x40000000
	ownerMask  = 0x3fffffff
	maxTID     = 1 << 22
)

type lock struct {
	kind  stack.WaitKind
	addr  uint64
	owner int // as the target numbers it; 0 if that is not recorded
	note  string
	// orphaned means that the lock says that its owner has exited, and no longer who that was.
	orphaned bool
}

func (t *target) findLock(call futexCall) (lock, bool) {
	if call.op == futexLockPI || call.op == futexLockPI2 {
		return t.inheritingMutex(call)
	}
	for _, layout := range [...]func(futexCall) (lock, bool){t.glibcMutex, t.muslMutex, t.glibcRWLock} {
		// Without a function's name to go by, an owner that exists is the proof that this is a lock.
		if l, ok := layout(call); ok && l.owner <= maxTID && (call.in.named() || l.owner != 0 && t.thread(l.owner) != 0) {
			return l, true
		}
	}
	return lock{}, false
}

// mayBeMutex allows for a condition variable, which takes its mutex again before it returns.
func (c futexCall) mayBeMutex() bool {
	return !c.in.named() || c.in == inMutex || c.in == inCondition
}

// inheritingMutex reads a priority-inheritance lock, whose word the kernel itself defines.
func (t *target) inheritingMutex(call futexCall) (lock, bool) {
	word := t.ints(call.addr, 1)
	if word == nil {
		return lock{}, false
	}
	return lock{kind: stack.WaitMutex, addr: call.addr, owner: int(word[0] & ownerMask)}, true
}

// glibcMutex reads { lock, count, owner, users, kind }; with 32 bits, kind comes before users.
func (t *target) glibcMutex(call futexCall) (lock, bool) {
	const (
		contended  = 2
		recursive  = 1
		typeBits   = 3
		robust     = 16
		protecting = 64
		knownBits  = typeBits | robust | protecting | 128 | 256 | 512 // shared; elided or not
		ceiling    = 0xfff80000                                       // of a priority-protected mutex, in its lock word
	)
	if !call.mayBeMutex() || call.op == futexWaitBitset && !call.timed || call.value&^ceiling != contended && call.value&hasWaiters == 0 {
		return lock{}, false
	}
	m := t.ints(call.addr, 5)
	if m == nil || m[0] != call.value {
		return lock{}, false
	}
	count, owner, users, kind := m[1], m[2], m[3], m[4]
	if t.arch.WordSize == 4 {
		users, kind = kind, users
	}
	l := lock{kind: stack.WaitMutex, addr: call.addr, owner: int(owner)}
	switch {
	case kind&^knownBits != 0 || users > maxTID:
		return l, false
	case kind&robust != 0:
		const inconsistent = 0x7fffffff // in place of the owner, after the last one died
		l.owner = int(call.value & ownerMask)
		return l, call.value&hasWaiters != 0 && (owner == inconsistent || int(owner) == l.owner)
	case kind&protecting != 0:
		return l, owner != 0
	}
	return l, call.value == contended && owner != 0 && users != 0 && (count != 0) == (kind&typeBits == recursive)
}

// muslMutex reads { type, lock, waiters }. A mutex of the default type does not record its owner.
func (t *target) muslMutex(call futexCall) (lock, bool) {
	const typeBits, robust, shared, busy = 15, 4, 128, 16
	if !call.mayBeMutex() || call.op != futexWait || call.value&hasWaiters == 0 {
		return lock{}, false
	}
	m := t.ints(call.addr-4, 3)
	if m == nil || m[0]&^(typeBits|shared) != 0 || m[1] != call.value || m[2] == 0 || m[2] > maxTID {
		return lock{}, false
	}
	l := lock{kind: stack.WaitMutex, addr: call.addr - 4}
	if m[0]&typeBits == 0 {
		return l, call.value == hasWaiters|busy
	}
	l.owner, l.orphaned = int(call.value&ownerMask), call.value == hasWaiters|ownerDied && m[0]&robust == 0
	return l, true
}

// glibcRWLock reads { readers, writers, phase futex, writers' futex, 0, 0, writer }. Waits
// are on one of the two futexes. Readers are only counted.
func (t *target) glibcRWLock(call futexCall) (lock, bool) {
	const (
		writePhase, writeLocked = 1, 2
		readerShift             = 3
		futexUsed               = 2
		phaseAt, writersAt      = 2, 3
	)
	if call.in.named() && call.in != inRWLock || call.op != futexWaitBitset || call.value|1 != futexUsed|1 {
		return lock{}, false
	}
	for _, waitedAt := range [...]uint64{phaseAt, writersAt} {
		l := lock{kind: stack.WaitRWLock, addr: call.addr - 4*waitedAt}
		m := t.ints(l.addr, 8)
		if m == nil || l.addr%uint64(t.arch.WordSize) != 0 || m[waitedAt] != call.value || m[0]&writeLocked == 0 ||
			m[phaseAt] > 3 || m[writersAt]|futexUsed != 3 || m[4]|m[5] != 0 {
			continue
		}
		if m[0]&writePhase == 0 {
			l.note = fmt.Sprintf(", held for reading (count %d)", m[0]>>readerShift)
		} else if l.owner = int(m[6]); t.arch.WordSize == 4 {
			l.owner = int(m[7]) // its flags come first
		}
		return l, true
	}
	return lock{}, false
}

// glibcSemaphore reads { value, waiters, whether it is shared }. From 2.41, sem_wait leaves no frame with a public name.
func (t *target) glibcSemaphore(call futexCall) bool {
	if call.in != inUnnamedLibc || call.op != futexWaitBitset || call.value != 0 || t.arch.WordSize != 8 || call.addr%8 != 0 {
		return false
	}
	shared := uint32(futexPrivate)
	if call.private {
		shared = 0
	}
	m := t.ints(call.addr, 3)
	return m != nil && m[0] == 0 && m[1] != 0 && m[1] <= maxTID && m[2] == shared
}

// glibcJoined returns the thread in whose descriptor the call waits, or 0. The word is one that the kernel clears
// when that thread exits: its number, or from 2.43 its state. A descriptor is known by the head of its list of robust
// mutexes, which the kernel defines, and which has the distance from a mutex's link to its lock word. The number comes just before.
func (t *target) glibcJoined(call futexCall) int {
	const joinable, headToEnd, numberToHead = 2, 1600, 4
	if call.private || call.value == 0 || call.value > maxTID {
		return 0
	}
	size, linkToLock := uint64(t.arch.WordSize), uint64(1<<32-20)
	if size == 8 {
		linkToLock = 1<<64 - 32
	}
	isHead := func(at uint64) bool {
		word, _ := t.memory.Word(at)
		return word == linkToLock
	}
	for words := uint64(1); words <= numberToHead; words++ {
		if isHead(call.addr + words*size) {
			return t.thread(int(call.value))
		}
	}
	for back := size; call.value == joinable && back <= headToEnd; back += size {
		head := call.addr&^(size-1) - back
		for words := uint64(1); words <= numberToHead && isHead(head); words++ {
			if number, _ := t.memory.Word(head - words*size); number != 0 && number <= maxTID {
				return t.thread(int(number))
			}
		}
	}
	return 0
}

// findJoined returns the thread whose exit the call waits for, or 0.
func (t *target) findJoined(call futexCall) int {
	if call.in.named() && call.in != inJoin {
		return 0
	}
	if tid := t.glibcJoined(call); tid != 0 {
		return tid
	}
	size := uint64(t.arch.WordSize)
	// musl waits on a state in { self, ..., tid, errno, state }.
	const joinable = 2
	if call.op == futexWait && call.private && call.value == joinable {
		for at := uint64(5); at <= 8; at++ {
			self := call.addr - at*size
			if word, _ := t.memory.Word(self); word == self {
				if m := t.ints(call.addr-8, 3); m != nil && m[2] == joinable {
					return t.thread(int(m[0]))
				}
			}
		}
	}
	return 0
}
