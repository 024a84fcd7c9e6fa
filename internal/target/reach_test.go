package target

import (
	"strings"
	"testing"

	"github.com/fpstack/fpstack/regs"
	"github.com/fpstack/fpstack/symbols"
	"github.com/fpstack/fpstack/vmem"
)

func TestTheCopyOfAnEndlessStackStopsGrowing(t *testing.T) {
	const sp = 1 << 32
	s := NewSession(Options{})
	defer s.Close()
	target := symbols.Target{Arch: regs.AMD64, Memory: strings.NewReader("")}
	space := s.Modules.NewSpace(target, vmem.Map{{Start: sp, End: sp + 1<<40, Perm: vmem.Read | vmem.Write}})
	l := &Live{Program: s.newProgram(0, space, target.Memory, nil)}
	from := Reading{Regs: regs.Set{Arch: regs.AMD64}}
	from.Regs.Put(regs.AMD64.SP, sp)
	r := reach{limit: firstCopy}
	for captures := 0; captures < 10; captures++ {
		if from.End.Addr = sp + uint64(r.limit); !r.extend(l, &from) {
			break
		}
	}
	if r.limit != largestCopy || r.extend(l, &from) {
		t.Errorf("the copy would have %d bytes", r.limit)
	}
}
