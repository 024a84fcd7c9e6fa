package python

import (
	"fmt"
	"time"

	"github.com/fpstack/fpstack/internal/lang"
	"github.com/fpstack/fpstack/internal/lang/interp"
	"github.com/fpstack/fpstack/internal/remote"
)

const (
	maxStates = 1 << 16 // thread states and interpreters together
	// maxStatesOfThread bounds the interpreters that one thread is followed into.
	maxStatesOfThread = 16

	// Reading the list takes at most one part in this many of our time: for a thread that
	// may just be a native one, and for a thread that is plainly running Python.
	idleShare, urgentShare = 20, 2
)

// A threadState is one PyThreadState. A thread has one for each interpreter that it has entered.
type threadState struct {
	addr    uint64
	pthread uint64 // its owner, by which we notice that the memory was reused
	gil     uint64

	interpreter uint64
}

// A threadList finds the states of threads.
type threadList struct {
	*layout
	process *lang.Process
	root    uint64 // _PyRuntime
	now     remote.Reader

	tidOffset uint64 // in a pthread_t; 0 until needed

	interpreters []uint64

	states map[int][]threadState // by the TID that the target sees; newest interpreter first
	asked  lang.Cache[int, int]  // that TID, by ours
	readAt time.Time
	cost   time.Duration
}

// of returns the states of a thread as they were last listed.
func (t *threadList) of(tid int) []threadState { return t.states[t.localID(tid)] }

// known is of for when no file may be opened.
func (t *threadList) known(tid int) []threadState { return t.states[t.asked[tid]] }

func (t *threadList) localID(tid int) int {
	local, known := t.asked[tid]
	if !known {
		local = t.asked.Put(tid, t.process.LocalID(tid))
	}
	return local
}

// stillHas reads the list anew, and reports whether a state is on it.
func (t *threadList) stillHas(addr uint64) bool {
	now := threadList{layout: t.layout, process: t.process, root: t.root, now: t.now, states: map[int][]threadState{}}
	now.read()
	for _, states := range now.states {
		if includes(states, addr) {
			return true
		}
	}
	return false
}

// refresh reads the list again, unless that would take more than its share of time.
func (t *threadList) refresh(share time.Duration) {
	const negligible = 100 * time.Microsecond
	start := time.Now()
	if t.states != nil && (t.process.PID == 0 || t.cost > negligible && start.Sub(t.readAt) < share*t.cost) {
		return
	}
	t.states, t.interpreters = map[int][]threadState{}, nil
	// The cost is estimated, not timed, so that being descheduled does not hold off the next reading.
	t.cost = time.Duration(t.read()) * 2 * time.Microsecond
	t.readAt = start
}

// read fills t.states, and returns how many structures it visited. The target may be
// changing the list; a thread that is missed for that is found by a later reading.
func (t *threadList) read() int {
	seen := map[uint64]bool{0: true}
	visit := func(addr uint64) bool {
		fresh := !seen[addr] && len(seen) < maxStates
		seen[addr] = true
		return fresh
	}
	interpreter, _ := t.now.Word(t.root + t.runtime.interpreters)
	for visit(interpreter) {
		t.interpreters = append(t.interpreters, interpreter)
		gil := t.root + t.runtime.gil
		if t.version >= v3_12 {
			gil, _ = t.now.Word(interpreter + t.interpreter.gil)
		}
		addr, _ := t.now.Word(interpreter + t.interpreter.threads)
		for visit(addr) {
			data, ok := t.now.Struct(addr, t.threadSize())
			if !ok {
				break
			}
			state := threadState{addr, data.Word(t.thread.pthread), gil, interpreter}
			t.add(t.ownerOf(state, int(data.Word(t.thread.tid))), state)
			addr = data.Word(t.thread.next)
		}
		interpreter, _ = t.now.Word(interpreter + t.interpreter.next)
	}
	if len(seen) > maxStates {
		t.process.Warn(fmt.Sprintf("Python has more than %d thread states, so some threads show only native frames", maxStates))
	}
	return len(seen)
}

func (t *threadList) add(tid int, state threadState) {
	if tid > 0 && len(t.states[tid]) < maxStatesOfThread {
		t.states[tid] = append(t.states[tid], state)
	}
}

// ownerOf returns the TID of a state's thread, given the one that the state records from 3.11 on.
func (t *threadList) ownerOf(state threadState, recorded int) int {
	actual := t.tidOf(state.pthread)
	// A fork that Python is not told of, as uWSGI's are, leaves the parent's TID in the state of the child's main thread.
	if t.version < v3_11 || actual != recorded && t.isMain(actual) {
		return actual
	}
	return recorded
}

func (t *threadList) isMain(local int) bool {
	if t.process.PID == 0 {
		// A core does not say here which thread that is. A record that is not the C library's gives no TID in this range.
		const maxTID = 1 << 22
		return local > 0 && local <= maxTID
	}
	return local == t.localID(t.process.PID)
}

// tidOf reads the TID in the C library's record of a thread, to which a pthread_t points.
// It is not positive once the thread has exited.
func (t *threadList) tidOf(pthread uint64) int {
	if t.tidOffset == 0 {
		t.tidOffset = interp.TIDOffset(t.process.Arch, t.process.Space.Map())
	}
	tid, ok := t.now.Uint32(pthread + t.tidOffset)
	if !ok {
		return 0
	}
	return int(int32(tid))
}
