package node

import (
	"bytes"
	"encoding/binary"
	"math"
	"strings"
	"testing"

	"github.com/fpstack/fpstack/internal/lang"
	"github.com/fpstack/fpstack/internal/lang/langtest"
	"github.com/fpstack/fpstack/internal/remote"
	"github.com/fpstack/fpstack/internal/testprog"
	"github.com/fpstack/fpstack/regs"
	"github.com/fpstack/fpstack/unwind"
)

// madeUp is a heap that objects are added to. An object is its Map, a hash, its length and its content.
type madeUp struct {
	data []byte
	layout
}

const lineSize = remote.LineSize

const metaType, bytesType = 200, 201

func newMadeUp() *madeUp {
	m := &madeUp{data: make([]byte, lineSize)}
	m.types.meta, m.types.byteArray, m.types.firstNonString, m.types.firstFunction = metaType, bytesType, 128, 1000
	m.mapType, m.stringLength, m.arrayLength, m.arrayData = 12, 12, 8, 16
	m.stringChars, m.consFirst, m.consSecond = 16, 16, 24
	m.object(lineSize+1, metaType, "")
	return m
}

func (m *madeUp) object(itsMap ref, length int, content string) ref {
	added := ref(len(m.data) + 1)
	m.data = binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(m.data, uint64(itsMap)), uint64(length)<<32)
	m.data = append(append(m.data, content...), make([]byte, -len(content)&7)...)
	return added
}

func (m *madeUp) add(itsType, length int, content string) ref {
	return m.object(m.object(lineSize+1, itsType, ""), length, content)
}

// repeated returns a string that is text, doubled so many times. It takes little room.
func (m *madeUp) repeated(text string, doublings int) ref {
	s := m.add(oneByteString, len(text), text)
	for i := range doublings {
		half := string(binary.LittleEndian.AppendUint64(nil, uint64(s)))
		s = m.add(consString, len(text)<<(i+1), half+half)
	}
	return s
}

func (m *madeUp) heap() *heap {
	return new(newHeap(&lang.Process{Memory: bytes.NewReader(m.data), Arch: regs.AMD64}, &m.layout))
}

func TestALongNameIsCutWithAMark(t *testing.T) {
	m := newMadeUp()
	name := m.repeated("x", 30)
	testprog.Capped(t, 1, func() {
		if got, ok := m.heap().text(name); !ok || got != strings.Repeat("x", maxName)+"…" {
			t.Errorf("%d bytes (read: %v)", len(got), ok)
		}
	})
}

func TestAHugeScriptHasNoLines(t *testing.T) {
	m := newMadeUp()
	for past, source := range map[string]ref{
		"": m.repeated("a\n", 4), "characters": m.repeated(strings.Repeat("x", 1<<16), 12),
		"pieces": m.repeated("x", 16), "lines": m.repeated(strings.Repeat("\n", 1<<16), 7),
	} {
		testprog.Capped(t, 128, func() {
			if starts, ok := m.heap().lineStarts(source); ok != (past == "") || ok != (len(starts) > 0) {
				t.Errorf("past the limit on %q: %d lines (read: %v)", past, len(starts), ok)
			}
		})
	}
}

func TestHugeTablesAreNotRead(t *testing.T) {
	m := newMadeUp()
	table := m.add(bytesType, maxTable+1, strings.Repeat("x", maxTable+1))
	testprog.Capped(t, 1, func() {
		if _, ok := m.heap().bytes(table); ok {
			t.Error("it was read")
		}
	})
}

func TestEndlessInliningGivesNoName(t *testing.T) {
	m := newMadeUp()
	m.types.shared, m.types.script, m.types.scope, m.sharedName, m.sharedScript = 202, 203, 204, 16, 16
	words := func(values ...uint64) string {
		data, _ := binary.Append(nil, binary.LittleEndian, values)
		return string(data)
	}
	shared := m.add(202, 0, words(uint64(m.repeated("f", 0))))
	m.deopt.inlinings = 1
	const inFirstInlining = 1 << 31
	for caller, named := range map[uint64]bool{0: true, inFirstInlining: false} {
		data := m.add(205, 2, words(uint64(shared), uint64(m.add(bytesType, 16, words(caller, math.MaxUint32)))))
		r := &runtime{layout: &m.layout, heap: *m.heap()}
		c := &code{codeKey: codeKey{data: data}, positions: positionTable{{0, inFirstInlining}}}
		testprog.Capped(t, 1, func() {
			if site := r.optimisedSite(c, &lang.Frame{Frame: unwind.Frame{PC: 8}}); named != (site != nil) {
				t.Errorf("called from %#x: %+v", caller, site)
			}
		})
	}
}

func TestAnImpossibleHeaderIsRefused(t *testing.T) {
	p := startScenes(t, testprog.Need(t, "node"), "mixed")
	awaitScene(t, p)
	constants := scanSymbols(findV8(langtest.Describe(t, p.PID).Space)).constants
	constants["class_InstructionStream__instruction_start"] = word
	if _, err := newLayout(constants); err == nil || !strings.Contains(err.Error(), "damaged") {
		t.Error(err)
	}
}

func TestLongTablesAreReadOnlySoOften(t *testing.T) {
	m := newMadeUp()
	m.data = append(m.data, make([]byte, 1<<20)...)
	h := m.heap()
	langtest.CheckAllowance(t, &h.searching, func() bool {
		_, ok := h.read(0, 1<<20)
		return ok
	})
}
