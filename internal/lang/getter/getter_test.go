package getter

import (
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/fpstack/fpstack/internal/remote"
	"github.com/fpstack/fpstack/regs"
)

// Each function is at 0, and follows the variable at 0x1000 to a structure at 0x1100, and that to one at 0x1200.
var chain = []Load{{0x1000, 0x1100}, {0x1110, 0x1200}, {0x1208, 7}}

func memoryWith(t testing.TB, arch *regs.Arch, code []byte, loads []Load) remote.Reader {
	t.Helper()
	memory := make([]byte, 0x2000)
	copy(memory[:0x1000], code)
	for _, load := range loads {
		binary.LittleEndian.PutUint64(memory[load.Addr:], load.Value)
	}
	return remote.New(bytes.NewReader(memory), arch)
}

func TestFollow(t *testing.T) {
	for name, c := range map[string]struct {
		arch *regs.Arch
		code string
		err  error
	}{
		// endbr64; lea 0x1000,%rax; mov (%rax),%rax; test %rax,%rax; je; mov 0x10(%rax),%rax; movzbl 8(%rax),%eax; shr $5,%al
		"a flag": {regs.AMD64, "f30f1efa 488d05f50f0000 488b00 4885c0 7420 488b4010 0fb64008 c0e805", nil},
		// push %rbp; mov %rsp,%rbp; sub $16,%rsp; call 1f; mov %rax,-8(%rbp); mov -8(%rbp),%rdx; mov 8(%rdx),%rax; leave; ret
		// 1: mov 0x1000,%rax; mov 0x10(%rax),%rax; ret
		"not optimised": {regs.AMD64, "55 4889e5 4883ec10 e80e000000 488945f8 488b55f8 488b4208 c9 c3 488b05de0f0000 488b4010 c3", nil},
		// bti c; stp x29,x30,[sp,#-16]!; bl 1f; ldr x0,[x0,#8]; ldp x29,x30,[sp],#16; ret
		// 1: adrp x0,0x1000; add x0,x0,#0; ldr x1,[x0]; cbz x1; ldr x0,[x1,#16]; ret
		"arm64":         {regs.ARM64, "5f2403d5 fd7bbfa9 04000094 000440f9 fd7bc1a8 c0035fd6 000000b0 00000091 010040f9 410000b4 200840f9 c0035fd6", nil},
		"a store":       {regs.AMD64, "488905f90f0000 c3", ErrNotGetter},
		"a loop":        {regs.AMD64, "ebfe", ErrNotGetter},
		"a bad pointer": {regs.AMD64, "b800000100 488b00 c3", ErrUnset},
	} {
		t.Run(name, func(t *testing.T) {
			code, err := hex.DecodeString(strings.ReplaceAll(c.code, " ", ""))
			if err != nil {
				t.Fatal(err)
			}
			got, err := Follow(memoryWith(t, c.arch, code, chain), 0)
			if !errors.Is(err, c.err) || err == nil && !slices.Equal(got, chain) {
				t.Errorf("got %x, %v", got, err)
			}
		})
	}
}

func FuzzFollow(f *testing.F) {
	f.Add([]byte{0x48, 0x8b, 0x05, 0xf9, 0x0f, 0, 0, 0xc3})
	f.Fuzz(func(t *testing.T, code []byte) {
		for _, arch := range []*regs.Arch{regs.AMD64, regs.ARM64} {
			if loads, err := Follow(memoryWith(t, arch, code, chain), 0); err != nil && loads != nil {
				t.Errorf("got both %x and %v", loads, err)
			}
		}
	})
}
