package hotspot

import (
	"strings"
	"testing"
)

func TestFrameEdge(t *testing.T) {
	for _, c := range []struct {
		assembly, code string
		want           edge
		ok             bool
	}{
		{"mov [rsp-0x14000], eax; push rbp", "\x89\x84\x24\x00\xc0\xfe\xff\x55", edge{}, true},
		{"mov rbp, rsp; sub rsp, 16", "\x48\x8b\xec\x48\x83\xec\x10", edge{returnSlot: 8}, true},
		{"sub rsp, 24; mov [rsp+16], rbp", "\x48\x83\xec\x18\x48\x89\x6c\x24\x10", edge{}, true},
		{"mov rbp, rsp; add rbp, 16", "\x48\x8b\xec\x48\x83\xc5\x10", edge{returnSlot: 24}, true},
		{"add rbp, 16", "\x48\x83\xc5\x10", edge{24, true}, true},
		{"cmp rsp, [r15+64]; ja .+3; ret", "\x49\x3b\x67\x40\x77\x01\xc3", edge{}, true},
		{"add rsp, 16; pop rbp; ret", "\x48\x83\xc4\x10\x5d\xc3", edge{}, false},
		{"call rax; ret", "\xff\xd0\xc3", edge{}, false},
	} {
		if got, ok := frameEdge([]byte(c.code)); got != c.want || ok != c.ok {
			t.Errorf("%s: got %+v, %v", c.assembly, got, ok)
		}
	}
}

func FuzzTargetBytes(f *testing.F) {
	f.Add("([[Ljava/lang/String;JZ)[B")
	f.Add("\x48\x83\xec\x18\x48\x89\x6c\x24\x10")
	f.Fuzz(func(t *testing.T, data string) {
		if name, ok := javaName("a/B", "m", data); ok && (!strings.Contains(name, " a.B.m(") || len(name) > 9*len(data)+9) {
			t.Errorf("the name is %q", name)
		}
		if e, ok := frameEdge([]byte(data)); ok && e.returnSlot < 0 {
			t.Errorf("the return address is below the stack pointer: %+v", e)
		}
	})
}
