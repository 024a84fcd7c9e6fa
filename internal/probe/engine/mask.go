package engine

import (
	"golang.org/x/sys/unix"

	"github.com/fpstack/fpstack/internal/procfs"
	"github.com/fpstack/fpstack/internal/tracee"
)

const trapBit = 1 << (unix.SIGTRAP - 1)

func bit(signal unix.Signal) uint64 { return 1 << (signal - 1) }

// masks is what we know of the signals that a task blocks.
type masks struct {
	mask uint64 // when we last saw it for certain

	enteringHandler bool
	// inHandler says that a handler's mask differs from outer as to SIGTRAP, so its end must be seen.
	inHandler bool
	outer     uint64
}

// startMask is for a thread that we see for the first time. A block may be about to end past
// any guard: the thread may be in a handler, or just started by the C library with all blocked.
func (t *task) startMask(status procfs.Status, breakpoints bool) {
	const callsAtStart = 64
	t.mask = status.Mask("SigBlk")
	if t.mask&trapBit != 0 && breakpoints {
		t.watch = callsAtStart
	}
}

func (t *task) learnMask() {
	t.mask, _ = tracee.SignalMask(t.TID)
	t.inHandler = t.inHandler && (t.mask^t.outer)&trapBit != 0
}

// blockedTrap reports whether SIGTRAP was blocked before a hit, given the mask after it. If
// that has changed unseen, a library is blocking everything for a moment, or has stopped doing so.
func (t *task) blockedTrap(after uint64) bool {
	if after|trapBit == t.mask|trapBit {
		return t.mask&trapBit != 0
	}
	everything := bit(unix.SIGILL) | bit(unix.SIGFPE) | bit(unix.SIGBUS) | bit(unix.SIGSYS)
	return after&everything == everything
}

func (t *task) enteredHandler() {
	t.enteringHandler = false
	mask, err := tracee.SignalMask(t.TID)
	if err == nil && t.blockedTrap(mask) != (mask&trapBit != 0) {
		if !t.inHandler {
			t.outer = t.mask
		}
		t.mask, t.inHandler = mask, true
	}
}

func (t *task) trapPending() bool {
	status, _ := procfs.ReadStatus(t.TID)
	return status.Mask("SigPnd")&^status.Mask("SigBlk")&trapBit != 0
}
