package flow

import (
	"testing"

	"github.com/fpstack/fpstack/regs"
)

func TestDirectCall(t *testing.T) {
	for _, c := range []struct {
		arch *regs.Arch
		code string
		want uint64
	}{
		{regs.AMD64, "\xe8\xf3\xff\xff\xff", 0xff8},   // call .-8
		{regs.ARM64, "\xfe\xff\xff\x97\x00", 0xff8},   // bl .-8
		{regs.ARM64, "\xfe\xff\xff\x17\x00", 0},       // b .-8
		{regs.Loong64, "\xff\xfb\xff\x57\x00", 0xff8}, // bl -8
		{regs.Loong64, "\x01\x04\x00\x54\x00", 0x41004},
	} {
		if got := DirectCall(c.arch, []byte(c.code), 0x1000); got != c.want {
			t.Errorf("%s %x: got %#x, want %#x", c.arch.Name, c.code, got, c.want)
		}
	}
}
