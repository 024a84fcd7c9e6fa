package cfi

import (
	"encoding/binary"
	"strings"
	"testing"

	"github.com/fpstack/fpstack/internal/elfview/elftest"
	"github.com/fpstack/fpstack/internal/testprog"
)

// isSound reports whether an FDE with this program gives a row.
func isSound(program string) bool {
	const start = uint64(0x1000)
	cie := elftest.Sized(^uint32(0), 1, "\x00", 1, 1, 16, opDefCFA, 7, 8)
	fde, ok := FromDebugFrame(append(cie, elftest.Sized(uint32(0), start, uint64(1), program)...), 8).Find(start)
	if !ok {
		return false
	}
	_, err := fde.Row(start)
	return err == nil
}

func evaluates(expr string) bool {
	_, ok := Evaluate([]byte(expr), 8, nil)
	return ok
}

func TestLimits(t *testing.T) {
	times := func(op byte, n int) string { return strings.Repeat(string([]byte{op}), n) }
	for name, c := range map[string]struct {
		limit int
		works func(n int) bool
	}{
		"instructions": {maxProgram, func(n int) bool { return isSound(times(opNop, n)) }},
		"states":       {maxRemembered, func(n int) bool { return isSound(times(opRememberState, n)) }},
		"expression": {maxExpression, func(n int) bool {
			return isSound(string(binary.AppendUvarint([]byte{opDefCFAExpression}, uint64(n))) + times(exprNop, n))
		}},
		"operations": {maxOperations, func(n int) bool { return evaluates(times(exprLit0, 1) + times(exprNop, n-1)) }},
		"operands":   {maxOperands, func(n int) bool { return evaluates(times(exprLit0, n)) }},
	} {
		testprog.Capped(t, 32, func() {
			if at, past := c.works(c.limit), c.works(c.limit+1); !at || past {
				t.Errorf("%s: at the limit %v, and past it %v", name, at, past)
			}
		})
	}
	if evaluates("\x2f\xfd\xff") {
		t.Error("a loop has a value")
	}
}
