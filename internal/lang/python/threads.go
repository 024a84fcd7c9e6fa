package python

import (
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/fpstack/fpstack/internal/lang"
	"github.com/fpstack/fpstack/regs"
	"github.com/fpstack/fpstack/vmem"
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
}

// A threadList finds the states of threads.
type threadList struct {
	*layout
	process *lang.Process
	root    uint64 // _PyRuntime
	now     *current

	tidOffset uint64 // in a pthread_t; 0 until needed

	states  map[int][]threadState // by the TID that the target sees; newest interpreter first
	localID lang.Cache[int, int]
	readAt  time.Time
	cost    time.Duration
}

// of returns the states of a thread as they were last listed.
func (t *threadList) of(tid int) []threadState {
	if _, ok := t.localID[tid]; !ok {
		t.localID.Put(tid, t.process.LocalID(tid))
	}
	return t.known(tid)
}

// known is of for when no file may be opened.
func (t *threadList) known(tid int) []threadState { return t.states[t.localID[tid]] }

// refresh reads the list again, unless that would take more than its share of time.
func (t *threadList) refresh(share time.Duration) {
	const negligible = 100 * time.Microsecond
	start := time.Now()
	if t.states != nil && (t.process.PID == 0 || t.cost > negligible && start.Sub(t.readAt) < share*t.cost) {
		return
	}
	t.states = map[int][]threadState{}
	// The cost is reckoned, not timed, so that being descheduled does not hold off the next reading.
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
	interpreter, _ := pointerAt(t.now, t.root+t.runtime.interpreters)
	for ; visit(interpreter); interpreter, _ = pointerAt(t.now, interpreter+t.interpreter.next) {
		gil := t.root + t.runtime.gil
		if t.version >= v3_12 {
			gil, _ = pointerAt(t.now, interpreter+t.interpreter.gil)
		}
		for addr, _ := pointerAt(t.now, interpreter+t.interpreter.threads); visit(addr); {
			data := t.now.bytes(addr, t.threadSize())
			if data == nil {
				break
			}
			state := threadState{addr, word(data, t.thread.pthread), gil}
			addr = word(data, t.thread.next)
			tid := int(word(data, t.thread.tid))
			if t.version < keepsTID {
				tid = t.tidOf(state.pthread)
			}
			if tid > 0 && len(t.states[tid]) < maxStatesOfThread {
				t.states[tid] = append(t.states[tid], state)
			}
		}
	}
	if len(seen) > maxStates {
		t.process.Warn(fmt.Sprintf("Python has more than %d thread states, so some threads show only native frames", maxStates))
	}
	return len(seen)
}

// keepsTID is the first version whose thread states have a TID that stays right across a fork.
const keepsTID = v3_11 | 2<<8

// tidOf reads the TID in the C library's record of a thread, to which a pthread_t points.
func (t *threadList) tidOf(pthread uint64) int {
	if t.tidOffset == 0 {
		t.tidOffset = tidOffset(t.process.Arch, t.process.Space.Map())
	}
	if data := t.now.bytes(pthread+t.tidOffset, 4); data != nil {
		return int(int32(word32(data, 0)))
	}
	return 0
}

func tidOffset(arch *regs.Arch, mappings vmem.Map) uint64 {
	musl := slices.ContainsFunc(mappings, func(m vmem.Mapping) bool {
		return strings.HasPrefix(path.Base(m.Path), "ld-musl-")
	})
	// On x86-64 the record opens with the header of thread-local storage; elsewhere that lies outside it.
	switch {
	case musl && arch == regs.AMD64:
		return 0x30
	case musl:
		return 0x20
	case arch == regs.AMD64:
		return 0x2d0
	}
	return 0xd0
}
