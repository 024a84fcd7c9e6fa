package arm64

import (
	"encoding/binary"
	"slices"
	"testing"

	"github.com/fpstack/fpstack/internal/flow"
)

// Compilers use few of these by default, so the single-step check does not meet them.
func TestWhatRareInstructionsWrite(t *testing.T) {
	for text, c := range map[string]struct {
		code     uint32
		clobbers uint64
		sp       int64
	}{
		"ldapr x19, [x0]":          {code: 0xf8bfc013, clobbers: 1 << 19},
		"ldadda x1, x19, [x0]":     {code: 0xf8a10013, clobbers: 1 << 19},
		"swpa x1, x19, [x0]":       {code: 0xf8a18013, clobbers: 1 << 19},
		"ldrab x19, [x0]":          {code: 0xf8a00413, clobbers: 1 << 19},
		"ldraa x19, [x0, #8]!":     {code: 0xf8201c13, clobbers: 1<<19 | 1<<0},
		"casp x20, x21, x2, x3":    {code: 0x48347c02, clobbers: 1<<20 | 1<<21},
		"rdvl x19, #1":             {code: 0x04bf5033, clobbers: 1 << 19},
		"addsvl sp, sp, #-1":       {code: 0x043f5fff, clobbers: 1 << sp},
		"cntp x19, p0, p0.b":       {code: 0x25208013, clobbers: 1 << 19},
		"ldg x19, [x0]":            {code: 0xd9600013, clobbers: 1 << 19},
		"prfm pldl1keep, [x0, #8]": {code: 0xf9800400},
		"prfm pldl1keep, [x0, x1]": {code: 0xf8a16800},
		"prfum pldl1keep, [x0]":    {code: 0xf8800000},
		"stg sp, [sp, #16]":        {code: 0xd9201bff},
		"stg sp, [sp], #16":        {code: 0xd92017ff, sp: 16},
		"st2g sp, [sp, #-32]!":     {code: 0xd9bfefff, sp: -32},
		"stgp x0, x1, [sp, #-32]!": {code: 0x69bf07e0, sp: -32},
	} {
		inst, _ := decode(binary.LittleEndian.AppendUint32(nil, c.code), 0)
		var want []flow.Move
		if c.sp != 0 {
			want = append(want, set(sp, sp, c.sp))
		}
		if inst.Clobbers != c.clobbers || !slices.Equal(inst.Moves, want) {
			t.Errorf("%s clobbers %#x, with the moves %+v", text, inst.Clobbers, inst.Moves)
		}
	}
}
