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
	m.put(codeAt+l.code.lines, linesAt)
	m.put(codeAt+l.code.firstLine, 7)
	m[linesAt+l.bytes.data] = 0x80 // an instruction on the first line
	line := func(r *runtime) int {
		line, _ := r.newHeap(r.now).lineOf(r.capture.frames[0].code, 0)
		return line
	}
	r := m.runtime(v3_12, nil)
	testprog.Capped(t, 1, func() {
		if got, _ := sample(r, true, nil); len(got) != 1 || utf8.RuneCountInString(got[0]) != maxText+1 || !strings.HasSuffix(got[0], "…") {
			t.Errorf("got %.20q", got)
		}
		if line(r) != 0 {
			t.Error("the table was read")
		}
	})
	m.put(linesAt+l.object.size, maxLineTable/2)
	r = m.runtime(v3_12, func(string) {})
	sample(r, true, nil)
	m[linesAt+l.bytes.data+1]++
	if line(r) != 0 {
		t.Error("a table that has changed since the capture gave a line")
	}
	m[linesAt+l.bytes.data+1]--
	langtest.CheckAllowance(t, &r.codes.searching, func() bool { return line(r) == 7 })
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
	testprog.Capped(t, 16, func() { r.prepare(madeUpTID) })
	if n := len(r.threads.of(madeUpTID)); n != maxStatesOfThread || !strings.Contains(warning, "more than 65536 thread states") {
		t.Errorf("%d states, and the warning %q", n, warning)
	}
}
