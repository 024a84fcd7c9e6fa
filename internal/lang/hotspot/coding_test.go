package hotspot

import (
	"bytes"
	"encoding/binary"
	"os"
	"strings"
	"testing"

	"github.com/fpstack/fpstack/internal/lang"
	"github.com/fpstack/fpstack/internal/lang/langtest"
	"github.com/fpstack/fpstack/internal/remote"
	"github.com/fpstack/fpstack/regs"
)

// over returns a VM of this JDK whose memory is data.
func over(jdk int, data []byte) *vm {
	p := &lang.Process{Arch: regs.AMD64, Memory: bytes.NewReader(data)}
	return &vm{layout: &layout{jdk: jdk}, process: p, memory: remote.NewCache(p.Memory, p.Arch), now: remote.New(p.Memory, p.Arch)}
}

func TestUnsigned5(t *testing.T) {
	for _, c := range []struct {
		jdk  int
		data string
		want uint32
	}{
		{17, "\x00", 0}, {17, "\xbf", 191}, {17, "\xc0\x00", 192}, {17, "\xff\xbf", 255 + 191*64},
		{21, "\x01", 0}, {21, "\xbf", 190}, {21, "\xc0\x01", 191}, {21, "\xc0\xc0\x02", 191 + 191*64 + 4096},
	} {
		s := over(c.jdk, nil).stream([]byte(c.data))
		if got := s.next(); got != c.want || s.failed || len(s.data) != 0 {
			t.Errorf("JDK %d, %q: got %d, with %q left", c.jdk, c.data, got, s.data)
		}
		if s.next(); !s.failed {
			t.Error("a read past the end does not fail")
		}
	}
}

// A loop's condition comes after its body, so lines go back as well as on.
func TestLines(t *testing.T) {
	table := []byte{0xff, 0, 2 * 40, 5<<3 | 1, 0xff, 2 * 10, 2*2 - 1, 0}
	m := method{lines: over(17, table).readLines(0, uint64(len(table)))}
	for bci, want := range map[int]int{noBCI: 0, -1: 40, 0: 40, 4: 40, 5: 41, 14: 41, 15: 39, 99: 39} {
		if got := m.line(bci); got != want {
			t.Errorf("bytecode %d is on line %d, not %d", bci, got, want)
		}
	}
	if lines := over(17, table[:5]).readLines(0, 5); lines != nil {
		t.Errorf("a table with no end gives %v", lines)
	}
}

func TestSignatures(t *testing.T) {
	for descriptor, want := range map[string]string{
		"()V": "()", "(J[[Ljava/lang/String;Z)[B": "(long, java.lang.String[][], boolean)", "(Lcut…": "(…)",
		"": "", "(L)V": "", "([)V": "", "(V)V": "",
	} {
		if got, ok := spellSignature(descriptor); ok != (want != "") || ok && got != want {
			t.Errorf("%q: got %q, %v", descriptor, got, ok)
		}
	}
}

func TestLimits(t *testing.T) {
	v := over(17, append(binary.LittleEndian.AppendUint16(nil, 60_000), strings.Repeat("m", 60_000)...))
	v.layout.klass.symbolLength, v.layout.klass.symbolBody = field{0, 2}, field{2, 1}
	if name, _ := v.symbol(0); name != strings.Repeat("m", maxName)+"…" {
		t.Errorf("a name has %d bytes", len(name))
	}

	endless := over(17, bytes.Repeat([]byte{1}, word*(maxRows+2)))
	tables := &vmStructs{memory: endless.now, libjvm: langtest.Describe(t, os.Getpid()).Space.Main()}
	tables.rows(0, word, []uint64{0}, func(string, []uint64) {})
	if tables.err == nil || !strings.Contains(tables.err.Error(), "more than 16384 rows") {
		t.Error(tables.err)
	}
}
