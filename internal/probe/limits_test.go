package probe

import (
	"bytes"
	"strings"
	"testing"

	"github.com/fpstack/fpstack/internal/testprog"
	"github.com/fpstack/fpstack/regs"
)

func TestLongSpecsAreRefused(t *testing.T) {
	long := strings.Repeat("pid == 1 || ", longestSpec) + "pid == 1"
	testprog.Capped(t, 1, func() {
		_, probeErr := Parse("f if " + long)
		_, filterErr := parseFilter(long)
		for _, err := range []error{probeErr, filterErr} {
			if err == nil || !strings.Contains(err.Error(), "longer than 4096 bytes") {
				t.Errorf("%.100v", err)
			}
		}
	})
}

func TestALongStringIsCutWithAMark(t *testing.T) {
	whole := strings.Repeat("x", longestString)
	for memory, want := range map[string]string{whole + "\x00": whole, whole + whole: whole + "…"} {
		testprog.Capped(t, 1, func() {
			if got, ok := (&Moment{Memory: strings.NewReader(memory)}).text(0); !ok || got.Text != want {
				t.Errorf("%d bytes (read: %v), want %d", len(got.Text), ok, len(want))
			}
		})
	}
}

func TestOnlySoManyNotesAreRead(t *testing.T) {
	many := noteBytes("p\x00n\x00" + strings.Repeat("1 ", mostPositions+1) + "\x00")
	data := append(noteBytes("p\x00long\x00"+strings.Repeat("1 ", longestSpec)+"\x00"), bytes.Repeat(many, 1<<16+1)...)
	testprog.Capped(t, 48, func() {
		notes := parseNotes(data, regs.AMD64, 0)
		if len(notes) != 1<<16 || notes[0].name != "n" || len(parseOperands(notes[0].operands, regs.AMD64, lookup)) != mostPositions {
			t.Errorf("%d notes", len(notes))
		}
	})
}
