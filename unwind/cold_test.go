package unwind

import (
	"bytes"
	"encoding/binary"
	"testing"

	"github.com/fpstack/fpstack/internal/flow"
	"github.com/fpstack/fpstack/internal/flow/x86"
	"github.com/fpstack/fpstack/regs"
)

const call, jump, jumpIfEqual = "\xe8", "\xe9", "\x0f\x84"

// assembler returns code that is all traps, and a function that puts bytes there, and for a number, the distance to it.
func assembler(size int) (code []byte, put func(at int, parts ...any)) {
	code = bytes.Repeat([]byte{0xcc}, size)
	return code, func(at int, parts ...any) {
		for _, part := range parts {
			if target, ok := part.(int); ok {
				binary.LittleEndian.PutUint32(code[at:], uint32(target-at-4))
				at += 4
			} else {
				at += copy(code[at:], part.(string))
			}
		}
	}
}

// Cold parts that end in an error report lie end to end, as in PostgreSQL. Each has its own function's frame.
func TestColdPartsDoNotRunIntoEachOther(t *testing.T) {
	const coldA, coldB, coldC, report, first, second, third, padding, next, callers = 0x100, 0x105, 0x10c, 0x8000, 0x8010, 0x8030, 0x8050, 0x806e, 0x8070, 0x8080
	code, put := assembler(0x8100)
	put(coldA, call, report)
	put(coldB, "\x53\x53", call, report) // push %rbx, twice
	put(coldC, call, report, jump, padding)
	put(report, "\xc3")
	put(first, "\x53", jumpIfEqual, coldA, "\x5b\xc3") // push %rbx; pop %rbx; ret
	put(second, "\x53\x53\x53", jumpIfEqual, coldB, "\x5b\x5b\x5b\xc3")
	put(third, "\x53", jumpIfEqual, coldC, "\x5b\xc3")
	put(padding, "\x66\x90")
	put(next, "\xc3")
	put(callers, "\x53", call, first, call, second, call, third, call, next, "\x5b\xc3")

	for part, want := range map[uint64]int64{coldA: 16, coldB: 32, coldC: 16} {
		row, ok := flow.NewAnalyser(x86.Model(regs.AMD64), loose(code, false)).Row(looseStart+part, true)
		if !ok || row.CFA.Base != regs.AMD64.SP || row.CFA.Offset != want {
			t.Errorf("at %#x the CFA is %+v (%v), not sp+%d", part, row.CFA, ok, want)
		}
	}
}

// What follows a call that reports an error may be a function that only a table of data points to, or a cold part that only a switch leads to.
func TestCodeAfterAnErrorReportIsNotItsCallers(t *testing.T) {
	const coldA, coldB, unlinked, coldC, hidden, coldD, nowhere, report, first, second, third, fourth, callers = 0x100, 0x105, 0x10a, 0x201, 0x206, 0x300, 0x305, 0x8000, 0x8010, 0x8030, 0x8050, 0x8070, 0x8090
	code, put := assembler(0x8100)
	put(coldA, call, report)
	put(coldB, call, report)
	put(unlinked, "\x31\xf6", call, report) // xor %esi, %esi
	put(coldC, call, report)
	put(hidden, "\x55\x48\x89\xe5", call, report) // push %rbp; mov %rsp, %rbp
	put(coldD, call, report, jump, first)
	put(report, "\xc3")
	for function, part := range map[int]int{first: coldA, second: coldB, third: coldC, fourth: coldD} {
		put(function, "\x53\x53\x53", jumpIfEqual, part, "\x5b\x5b\x5b\xc3")
	}
	put(callers, "\x53", call, first, call, second, call, third, call, fourth, "\x5b\xc3")

	const refused = 0
	for pc, want := range map[uint64]int64{coldB: 32, unlinked: refused, hidden: 8, hidden + 4: 16, coldD: refused, nowhere: refused} {
		row, ok := flow.NewAnalyser(x86.Model(regs.AMD64), loose(code, false)).Row(looseStart+pc, true)
		if ok != (want != refused) || ok && row.CFA.Offset != want {
			t.Errorf("at %#x the CFA is %+v (%v), not sp+%d", pc, row.CFA, ok, want)
		}
	}
}
