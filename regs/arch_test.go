package regs_test

import (
	"bytes"
	"testing"

	"github.com/fpstack/fpstack/regs"
)

// A core's register set may have any length, and what is written back to a thread must be what was read.
func FuzzDecode(f *testing.F) {
	f.Add([]byte{1, 2, 3})
	f.Add(bytes.Repeat([]byte("registers"), 41))
	f.Fuzz(func(t *testing.T, raw []byte) {
		for _, arch := range []*regs.Arch{regs.AMD64, regs.I386, regs.ARM64, regs.Loong64} {
			set, again, fresh := arch.Decode(raw), bytes.Clone(raw), make([]byte, len(raw))
			set.Encode(again)
			set.Encode(fresh)
			if !bytes.Equal(again, raw) || arch.Decode(fresh) != set {
				t.Errorf("%s: the registers have changed", arch.Name)
			}
		}
	})
}
