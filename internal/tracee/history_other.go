//go:build !arm64

package tracee

import "github.com/fpstack/fpstack/internal/kernel"

// A CallHistory has nothing to keep here, since the kernel says which call a stop has interrupted.
// See history_arm64.go for when each method is called.
type CallHistory struct{}

// Started does nothing.
func (*CallHistory) Started() {}

// Forked does nothing.
func (*CallHistory) Forked(*CallHistory) {}

// Look does nothing.
func (*CallHistory) Look(int) {}

// AtSyscall does nothing.
func (*CallHistory) AtSyscall(int) {}

// Signalled does nothing.
func (*CallHistory) Signalled(int, func() bool) {}

// WantsCalls reports false.
func (*CallHistory) WantsCalls() bool { return false }

func (r *Registers) restartCall(*CallHistory) error { return r.SetResult(-restartUnlessHandled) }

// ruleOutHandler has nothing to do, thanks to enterUnlessHandled.
func (r *Registers) ruleOutHandler(*CallHistory, bool) (checkAltStack bool, err error) {
	return false, nil
}

// enterUnlessHandled has the kernel "restart" the stub's first instruction as if that were a system call.
// If a signal handler runs first, the thread goes on after that instruction instead, and so leaves the stub.
func (r *Registers) enterUnlessHandled() {
	if !kernel.HasSyscallFile() { // gVisor has settled any restart before the stop
		return
	}
	var result int64 = -restartUnlessHandled
	r.Put(r.Arch.PC, r.PC()+uint64(len(callInstruction(r.Arch))))
	r.Put(r.Arch.Result, uint64(result))
}
