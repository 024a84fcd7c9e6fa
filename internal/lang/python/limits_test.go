package python

import (
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/fpstack/fpstack/internal/lang/langtest"
	"github.com/fpstack/fpstack/internal/testprog"
)

func TestLongObjectsAreNotReadWhole(t *testing.T) {
	const linesAt = 0x780
	m, l := append(newMadeUp(), make([]byte, maxLineTable)...), fixedLayout(v3_12)
	m.put(nameAt+l.text.length, 1<<40)
	m.put(linesAt+l.object.class, bytesClass)
	m.put(linesAt+l.object.size, maxLineTable+1)
	r := m.runtime(v3_12, nil)
	testprog.Capped(t, 1, func() {
		if got, _ := sample(r); len(got) != 1 || utf8.RuneCountInString(got[0]) != maxText+1 || !strings.HasSuffix(got[0], "…") {
			t.Errorf("got %.20q", got)
		}
		if table := r.namer.lineTable(linesAt); table != nil {
			t.Errorf("read a table of %d bytes", len(table))
		}
	})
	m.put(linesAt+l.object.size, maxLineTable/2)
	r = m.runtime(v3_12, func(string) {})
	langtest.CheckAllowance(t, &r.namer.searching, func() bool { return r.namer.lineTable(linesAt) != nil })
}

func TestEndlessThreadStatesAreCutOff(t *testing.T) {
	const size = 160
	m, l, last, warning := newMadeUp(), fixedLayout(v3_12), uint64(stateAt), ""
	for range maxStates {
		next := uint64(len(m))
		m = append(m, m[stateAt:stateAt+size]...)
		m.put(next+l.thread.next, 0)
		m.put(last+l.thread.next, next)
		last = next
	}
	r := m.runtime(v3_12, func(line string) { warning = line })
	testprog.Capped(t, 16, func() { r.Prepare(madeUpTID) })
	if n := len(r.threads.of(madeUpTID)); n != maxStatesOfThread || !strings.Contains(warning, "more than 65536 thread states") {
		t.Errorf("%d states, and the warning %q", n, warning)
	}
}
