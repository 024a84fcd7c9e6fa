package tracee

import (
	"os"
	"slices"

	"github.com/fpstack/fpstack/internal/procfs"
)

// A CallHistory keeps what a tracer has seen of a thread. This kernel forgets a system call
// before it reports a stop, so a thread that has just returned from a signal handler, with an
// EINTR that is genuine, looks the same as one that the stop interrupted.
//
// No handler can begin unseen once a thread is seized. So an EINTR is ours if the thread has been
// seen in that call since, or traced from its start, and no handler has interrupted the call after that.
type CallHistory struct {
	fromStart bool
	seen      callSite
	handled   []callSite // those that a handler may still return to
	patience  int        // how many more calls are worth watching for one of them
}

// A callSite is a system call, with the pc and sp that it returns to.
type callSite struct {
	number int
	pc, sp uint64
}

// Started is for a thread that has just been made, or has executed a program.
func (h *CallHistory) Started() { *h = CallHistory{fromStart: true} }

// Forked is for a thread with a copy of another's stack.
func (h *CallHistory) Forked(from *CallHistory) {
	*h = *from
	h.handled = slices.Clone(from.handled)
}

// Look notes the call that a seized thread is blocked in, if any. It goes before an interrupt.
func (h *CallHistory) Look(tid int) {
	if h.fromStart && len(h.handled) == 0 {
		return
	}
	text, _ := os.ReadFile(procfs.Path(tid) + "/syscall")
	if call, blocked := procfs.ParseSyscall(text); blocked && call.Number >= 0 {
		h.saw(callSite{call.Number, call.PC, call.SP})
	}
}

// AtSyscall is for each stop at a system call.
func (h *CallHistory) AtSyscall(tid int) {
	var info SyscallInfo
	if info.Read(tid) == nil && info.Entering() {
		h.patience--
		h.saw(callSite{int(info.Value), info.pc, info.sp})
	}
}

func (h *CallHistory) saw(site callSite) {
	h.seen = site
	h.handled = slices.DeleteFunc(h.handled, func(old callSite) bool { return old == site })
}

// Signalled is for each signal that is passed on. handled says whether it has a handler.
func (h *CallHistory) Signalled(tid int, handled func() bool) {
	const mostSites, callsToWatch = 16, 32
	var r Registers
	if r.Read(tid) != nil {
		return
	}
	restartable := (r.Failed() || r.rewound) && r.Call.Repeatable()
	if !restartable && !r.Call.MayBeCutShort(r.Result()) || !handled() {
		return
	}
	if len(h.handled) == mostSites {
		*h = CallHistory{}
	}
	if site := r.callSite(); !slices.Contains(h.handled, site) {
		h.handled = append(h.handled, site)
	}
	h.patience = callsToWatch
}

// WantsCalls reports whether the thread should stop at its system calls, to show that it has left a handler.
func (h *CallHistory) WantsCalls() bool { return len(h.handled) > 0 && h.patience > 0 }

// judge says whether the EINTR of a thread is known to be ours, or known to be in doubt. It may be neither.
func (h *CallHistory) judge(r *Registers) (ours, doubtful bool) {
	site := r.callSite()
	doubtful = slices.Contains(h.handled, site)
	return !doubtful && (h.fromStart || h.seen == site), doubtful
}

func (r *Registers) callSite() callSite {
	site := callSite{r.Call.Number, r.PC(), r.SP()}
	if r.rewound {
		site.pc += svcSize
	}
	return site
}
