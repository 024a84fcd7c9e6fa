package tracee

import (
	"errors"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/fpstack/fpstack/internal/procfs"
	"github.com/fpstack/fpstack/internal/syscalls"
)

var (
	errMayBeGenuine  = errors.New("a signal handler may have caused the EINTR")
	errMayMissSignal = errors.New("a signal could be handled before the call is made again")
)

// restartCall puts the thread back before its system call, since it is too late to ask the kernel to.
func (r *Registers) restartCall(h *CallHistory) error {
	status, err := procfs.ReadStatus(r.tid)
	if err != nil {
		return err
	}
	caught, blocked := status.Mask("SigCgt"), status.Mask("SigBlk")
	own, shared := status.Mask("SigPnd")&^blocked|r.signalInHand(), status.Mask("ShdPnd")&^blocked
	switch ours, doubtful := h.judge(r); {
	case caught&own != 0 || caught&shared != 0 && status.Int("Threads") == 1:
		return nil // a handler is about to run, so EINTR is right
	case caught&shared != 0 || doubtful || !ours && r.mayHaveLeftHandler(caught):
		return errMayBeGenuine
	}
	// A call such as epoll_pwait may have unblocked signals. They must wait until it is made again,
	// but one that is already due would then interrupt it for ever.
	if outer, _ := SignalMask(r.tid); caught&outer&^blocked != 0 {
		if outer&(own|shared) != 0 || SetSignalMask(r.tid, outer) != nil {
			return errMayMissSignal
		}
	}
	r.Put(r.Arch.PC, r.PC()-svcSize)
	r.Put(r.Arch.SyscallArgs[0], r.Call.Args[0])
	r.rewound = true
	return r.Write()
}

// ruleOutHandler fails if a handler is about to end a transfer, or may just have returned to it, as the call's first
// argument is then lost. If only a handler on another stack is left, the stub must check that the thread has none.
func (r *Registers) ruleOutHandler(h *CallHistory, wasInStub bool) (checkAltStack bool, err error) {
	status, err := procfs.ReadStatus(r.tid)
	if err != nil {
		return false, err
	}
	caught := status.Mask("SigCgt")
	if caught&((status.Mask("SigPnd")|status.Mask("ShdPnd"))&^status.Mask("SigBlk")|r.signalInHand()) != 0 {
		return false, errNotCut
	}
	if wasInStub { // whose frame has the arguments
		return false, nil
	}
	ours, doubtful := h.judge(r)
	if doubtful || !ours && r.handlerRanHere() {
		return false, errMayBeGenuine
	}
	return !ours && caught&^neverInAWait != 0, nil
}

// enterUnlessHandled can do nothing here, where it is too late to ask for a restart.
func (r *Registers) enterUnlessHandled() {}

// mayHaveLeftHandler judges with no history. A return from a handler loses the call's first argument, and
// leaves no frame to be found if it ran on another stack. Only a wait for epoll has an argument that can be checked.
func (r *Registers) mayHaveLeftHandler(caught uint64) bool {
	return r.handlerRanHere() || caught&^neverInAWait != 0 && !r.inEpoll()
}

// neverInAWait is the faults, and glibc's own 32 and 33, whose handlers run on the thread's stack or end it.
const neverInAWait = (1<<unix.SIGSEGV | 1<<unix.SIGBUS | 1<<unix.SIGILL | 1<<unix.SIGFPE | 1<<unix.SIGABRT | 1<<32 | 1<<33) >> 1

// handlerRanHere looks below the stack pointer for a signal frame that returns to this very place.
func (r *Registers) handlerRanHere() bool {
	const frameRecord, signalFrame, savedSP = 16, 4688, 128 + 176 + 8 + 31*8
	at := r.SP()&^15 - frameRecord - signalFrame + savedSP
	return r.peek(at) == r.SP() && r.peek(at+8) == r.PC()
}

func (r *Registers) inEpoll() bool {
	if !strings.HasPrefix(syscalls.Name(r.Arch, r.Call.Number), "epoll_") {
		return false
	}
	file, _ := os.Readlink(procfs.Path(r.tid) + "/fd/" + strconv.Itoa(int(int32(r.Call.Args[0]))))
	return file == "anon_inode:[eventpoll]"
}

// signalInHand returns the bit of the signal that the thread is stopped to receive, if any.
func (r *Registers) signalInHand() uint64 {
	var info Siginfo
	if info.Read(r.tid) != nil || info.Code()>>8 == unix.PTRACE_EVENT_STOP {
		return 0
	}
	return 1 << (info.Signal() - 1)
}
