package probe

import (
	"fmt"
	"testing"

	"github.com/fpstack/fpstack/regs"
)

// The handler's tests must agree with the filter, on both sides of every edge.
func TestCompiledFiltersAgreeWithPasses(t *testing.T) {
	edges := []int64{0, 1, 5, 6, 127, 128, 255, 256, 1<<31 - 1, 1 << 31, 1 << 32, 1<<63 - 1, -1, -5, -128, -129, -1 << 31, -1 << 63}
	for _, kind := range []string{"", ":u8", ":s8", ":u32", ":s32", ":s64"} {
		for _, operator := range []string{"==", "!=", "<", "<=", ">", ">=", "&"} {
			for _, constant := range edges {
				spec := fmt.Sprintf("f n=arg1%s if n %s %d", kind, operator, constant)
				p, err := Parse(spec)
				if err != nil {
					t.Fatal(err)
				}
				point := Point{Probe: p, args: p.args}
				point.operands = point.callOperands(regs.AMD64)
				test := point.Compile(regs.AMD64, 0).Tests[0]
				for _, value := range edges {
					set := regs.Set{Arch: regs.AMD64}
					set.Put(regs.Reg(test.Reg), uint64(value))
					want := p.Passes(new(Who), point.Values(&Moment{Regs: &set}, nil))
					if got := test.Holds(uint64(value)); got != want {
						t.Fatalf("%s with %d: %v, want %v", spec, value, got, want)
					}
				}
			}
		}
	}
}
