package diagnose

import (
	"cmp"
	"fmt"
	"path"
	"strconv"
	"strings"

	"github.com/fpstack/fpstack/internal/snapshot"
	"github.com/fpstack/fpstack/internal/stack"
	"github.com/fpstack/fpstack/symbols"
	"github.com/fpstack/fpstack/unwind"
	"github.com/fpstack/fpstack/vmem"
)

// The futex operations that block.
const (
	futexWait          = 0
	futexLockPI        = 6
	futexWaitBitset    = 9
	futexWaitRequeuePI = 11
	futexLockPI2       = 13

	futexPrivate = 128
	futexOpMask  = 127
)

// A futexCall is all that a thread shows of its wait, so threads with the same one wait for the same thing.
type futexCall struct {
	addr           uint64
	op, value      uint32
	private, timed bool
	in             primitive
}

// A primitive is the library function that made a futex call. Its name is there
// even in a stripped libc.so, though not in a stripped static program.
type primitive string

const (
	unnamed       primitive = ""
	inUnnamedLibc primitive = "a function of libc.so that has no name"
	inMutex       primitive = "mutex"
	inRWLock      primitive = "rwlock"
	inRustMutex   primitive = "Rust's mutex"
	inLibcLock    primitive = "libc's own lock"
	inCondition   primitive = "condition variable"
	inSemaphore   primitive = "semaphore"
	inBarrier     primitive = "barrier"
	inOnce        primitive = "once control"
	inJoin        primitive = "join"
)

func (p primitive) named() bool { return p != unnamed && p != inUnnamedLibc }

func primitiveNamed(function string) primitive {
	name := strings.TrimLeft(strings.TrimPrefix(function, "__GI_"), "_")
	is := func(prefix string) bool { return strings.HasPrefix(name, prefix) }
	switch {
	case is("pthread_mutex_"), name == "mtx_lock", name == "mtx_timedlock":
		return inMutex
	case is("pthread_rwlock_"):
		return inRWLock
	case is("std::sys::") && strings.HasSuffix(name, "::Mutex::lock_contended"):
		return inRustMutex
	case name == "lll_lock_wait_private":
		return inLibcLock
	case is("pthread_cond_"):
		return inCondition
	case is("sem_wait"), is("sem_timedwait"), is("sem_clockwait"), is("new_sem_wait"):
		return inSemaphore
	case is("pthread_barrier_wait"):
		return inBarrier
	case is("pthread_once"):
		return inOnce
	case is("pthread_") && strings.Contains(name, "join"):
		return inJoin
	}
	return unnamed
}

func (t *target) primitive(frames []stack.Frame) primitive {
	const maxDepth = 7 // the calls between a libc function and its system call
	if len(frames) == 0 {
		return unnamed
	}
	found, ok := t.primitives[&frames[0]]
	for i, depth := 0, 0; !ok && found == unnamed && i < len(frames) && depth < maxDepth; i++ {
		if via := frames[i].Via; via == unwind.ViaSignal.String() || via == unwind.ViaGuess.String() {
			break // what a signal interrupted is not what its handler waits for
		}
		found = primitiveNamed(frames[i].Label())
		if !frames[i].Inlined {
			depth++
		}
	}
	if !ok && found == unnamed && hiddenInLibc(frames) {
		found = inUnnamedLibc
	}
	t.primitives[&frames[0]] = found
	return found
}

// hiddenInLibc reports whether the innermost frames are glibc's, and none of them has a name.
func hiddenInLibc(frames []stack.Frame) bool {
	for i := range frames {
		if path.Base(frames[i].Module) != "libc.so.6" {
			return i > 0
		}
		if frames[i].Function != "" {
			break
		}
	}
	return false
}

func (t *target) futexWait(thread *snapshot.Thread, args [6]uint64) verdict {
	call := futexCall{
		addr: args[0], op: uint32(args[1]) & futexOpMask, value: uint32(args[2]),
		private: args[1]&futexPrivate != 0, timed: args[3] != 0, in: t.primitive(thread.Frames),
	}
	v, ok := t.futexes[call]
	if !ok {
		v = t.recognize(call)
		v.Timed = call.timed
		v.binding = v.binding && !call.timed
		t.futexes[call] = v
	}
	if t.refused(thread, call) {
		return refusal(call.timed)
	}
	if v.Owner == thread.TID && (call.op == futexLockPI || call.op == futexLockPI2) {
		v.Owner, v.binding = 0, false // the kernel has just handed it the lock
	}
	return v
}

func (t *target) recognize(call futexCall) verdict {
	switch call.op {
	case futexWait, futexWaitBitset, futexWaitRequeuePI, futexLockPI, futexLockPI2:
	default:
		return verdict{}
	}
	if l, ok := t.findLock(call); ok {
		return t.lockWait(l, call)
	}
	if tid := t.findJoined(call); tid != 0 {
		return verdict{Kind: stack.WaitJoin, What: "joining thread " + strconv.Itoa(tid), Owner: tid, binding: true}
	}
	if t.glibcSemaphore(call) {
		call.in = inSemaphore
	}
	return t.ownerlessWait(call)
}

// ownerlessWait names a wait by its function alone. The futex may be anywhere in the
// object, or on the waiter's stack, so its address is given only where it is the object's.
func (t *target) ownerlessWait(call futexCall) verdict {
	v := verdict{Kind: stack.WaitFutex, Address: call.addr}
	named := func(what primitive) string {
		if name := t.globalName(call.addr); name != "" {
			return string(what) + " " + name
		}
		if what == inRWLock {
			return "an rwlock"
		}
		return "a " + string(what)
	}
	switch call.in {
	case inJoin:
		v.Kind, v.What = stack.WaitJoin, "joining a thread"
	case inMutex:
		v.Kind, v.What = stack.WaitMutex, named(inMutex)
	case inRustMutex:
		v.Kind, v.What = stack.WaitMutex, "mutex "+t.objectName(call.addr)
	case inRWLock:
		v.Kind, v.What = stack.WaitRWLock, named(inRWLock)
	case inLibcLock:
		v.Kind, v.What = stack.WaitMutex, "libc's lock "+t.objectName(call.addr)
	case unnamed, inUnnamedLibc:
		v.What = "waiting on futex " + t.objectName(call.addr)
	case inSemaphore:
		v.What = "waiting on semaphore " + t.objectName(call.addr)
	default:
		v.What = "waiting on " + named(call.in)
	}
	v.binding = v.Kind == stack.WaitMutex || v.Kind == stack.WaitRWLock
	return v
}

func refusal(timed bool) verdict {
	const what = "a priority-inheritance mutex, which the kernel has refused it"
	return verdict{Kind: stack.WaitMutex, What: what, Timed: timed, refused: true, binding: !timed}
}

// refused reports whether the kernel has told libc that a wait for a mutex could never
// end. libc then sleeps for good, on a zero in its own frame.
func (t *target) refused(thread *snapshot.Thread, call futexCall) bool {
	const libcFrames = 512
	mayBeLocking := call.in == inMutex || call.in == inUnnamedLibc && !t.glibcSemaphore(call)
	if !mayBeLocking || call.value != 0 || call.op != futexWait && call.op != futexWaitBitset {
		return false
	}
	set := registers(thread)
	return set != nil && call.addr-set.SP() < libcFrames
}

func (t *target) lockWait(l lock, call futexCall) verdict {
	v := verdict{Kind: l.kind, What: string(l.kind) + " " + t.objectName(l.addr) + l.note, Address: l.addr}
	if l.orphaned {
		v.OwnerGone = stack.Exited
	}
	if l.owner == 0 {
		v.binding = true
		return v
	}
	mapping := t.Space.Map().Find(l.addr)
	shared := !call.private && (mapping == nil || mapping.Perm&vmem.Shared != 0)
	v.Owner = t.thread(l.owner)
	if v.Owner == 0 && shared {
		v.Owner = t.elsewhere(l.owner)
	}
	switch {
	case v.Owner != 0:
	case !shared:
		v.OwnerGone = t.absence(l.owner)
	case t.proc != nil && t.threadIDs().depth == 0 && mapping != nil && mapping.Path == "/dev/zero":
		// Only relatives share anonymous memory. A named segment may be held from another container.
		v.OwnerGone = stack.Exited
	}
	if v.OwnerGone != "" {
		v.Owner = l.owner
	}
	v.binding = v.Owner != 0
	if !v.binding {
		v.What += fmt.Sprintf(" (its owner, %d, is not among the threads in sight)", l.owner)
	}
	return v
}

// objectName gives the name of the global that holds addr, or else addr.
func (t *target) objectName(addr uint64) string {
	return cmp.Or(t.globalName(addr), stack.Hex(addr).String())
}

func (t *target) globalName(addr uint64) string {
	const largestPrimitive = 56 // an rwlock; an offset into a lock would only puzzle
	name, symbol, offset := symbolAt(t.Space, addr)
	if name == "" || offset == 0 || symbol.Size <= largestPrimitive {
		return name
	}
	return name + "+" + stack.Hex(offset).String()
}

func symbolAt(space *symbols.Space, addr uint64) (name string, symbol symbols.Symbol, offset uint64) {
	if image := space.Find(addr); image != nil {
		if symbol, ok := image.SymbolAt(addr - image.Bias); ok {
			full, _ := symbols.Demangle(symbol.Name)
			return full, symbol, addr - image.Bias - symbol.Addr
		}
	}
	return "", symbol, 0
}
