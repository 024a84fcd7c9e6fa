package snapshot

import (
	"os"
	"strconv"

	"github.com/fpstack/fpstack/internal/procfs"
)

// Live reports whether the process was running when it was read, and so may have moved on since.
func (p *Process) Live() bool { return p.Space.Target().Proc != "" }

// BlockedNow returns the system call that a live thread is blocked in at this moment.
func (p *Process) BlockedNow(tid int) (procfs.Blocked, bool) {
	if p.BlockedByStop != nil {
		return p.BlockedByStop(tid)
	}
	text, _ := os.ReadFile(p.Space.Target().Proc + "/task/" + strconv.Itoa(tid) + "/syscall")
	return procfs.ParseSyscall(text)
}

// StillInCall reports whether a live thread is blocked in the system call that the dump found it in.
func (p *Process) StillInCall(t *Thread) bool {
	now, blocked := p.BlockedNow(t.TID)
	if t.Call == nil {
		return blocked && now.Number < 0
	}
	for i, arg := range t.Call.Args {
		blocked = blocked && (now.Args[i]^arg)<<(64-8*t.Call.Arch.WordSize) == 0
	}
	return blocked && now.Number == t.Call.Number
}
