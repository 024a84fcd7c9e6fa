package patch_test

import (
	"testing"

	"golang.org/x/sys/unix"

	"github.com/fpstack/fpstack/internal/patch"
	"github.com/fpstack/fpstack/regs"
)

func TestWhatAFilterAllows(t *testing.T) {
	const number, arch, firstArgument, mmap, futex, readv = 0, 4, 16, 9, 202, 310
	load := func(at uint32) unix.SockFilter { return unix.SockFilter{Code: unix.BPF_LD | unix.BPF_ABS, K: at} }
	unless := func(value uint32, skip uint8) unix.SockFilter {
		return unix.SockFilter{Code: unix.BPF_JMP | unix.BPF_JEQ, K: value, Jf: skip}
	}
	mask := func(bits uint32) unix.SockFilter { return unix.SockFilter{Code: unix.BPF_ALU | unix.BPF_AND, K: bits} }
	allow, kill := unix.SockFilter{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ALLOW}, unix.SockFilter{Code: unix.BPF_RET}
	for name, c := range map[string]struct {
		filter []unix.SockFilter
		want   patch.Calls
	}{
		"none":                  {nil, 0},
		"no end":                {[]unix.SockFilter{load(number), {Code: unix.BPF_JMP, K: 1 << 31}, allow}, 0},
		"a computed action":     {[]unix.SockFilter{load(number), {Code: unix.BPF_RET | unix.BPF_A}}, 0},
		"this machine":          {[]unix.SockFilter{load(arch), unless(unix.AUDIT_ARCH_X86_64, 1), allow, kill}, patch.AllCalls},
		"another machine":       {[]unix.SockFilter{load(arch), unless(unix.AUDIT_ARCH_I386, 1), allow, kill}, 0},
		"one call":              {[]unix.SockFilter{load(number), unless(readv, 1), kill, allow}, patch.AllCalls &^ patch.FetchCalls},
		"writable code":         {[]unix.SockFilter{load(number), unless(mmap, 4), load(firstArgument + 16), mask(6), unless(6, 1), kill, allow}, patch.AllCalls},
		"any code":              {[]unix.SockFilter{load(number), unless(mmap, 4), load(firstArgument + 16), mask(4), unless(4, 1), kill, allow}, patch.AllCalls &^ patch.SetUpCalls},
		"an address, not known": {[]unix.SockFilter{load(number), unless(futex, 3), load(firstArgument), unless(4096, 1), kill, allow}, patch.AllCalls &^ patch.HandlerCalls},
	} {
		if got := patch.Allowed(regs.AMD64, c.filter); got != c.want {
			t.Errorf("%s: %03b, want %03b", name, got, c.want)
		}
	}
}
