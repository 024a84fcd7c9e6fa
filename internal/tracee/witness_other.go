//go:build !arm64

package tracee

// A Witness has nothing to keep here, since the kernel says which call a stop has interrupted.
// See witness_arm64.go for when each method is called.
type Witness struct{}

// Started does nothing.
func (*Witness) Started() {}

// Forked does nothing.
func (*Witness) Forked(*Witness) {}

// Look does nothing.
func (*Witness) Look(int) {}

// AtSyscall does nothing.
func (*Witness) AtSyscall(int) {}

// Signalled does nothing.
func (*Witness) Signalled(int, func() bool) {}

// WantsCalls reports false.
func (*Witness) WantsCalls() bool { return false }

func (r *Registers) repeatCall(*Witness) error { return r.SetResult(-restartUnlessHandled) }
