package elfview

import (
	"bytes"
	"debug/elf"
	"strings"
	"testing"

	"github.com/fpstack/fpstack/internal/elfview/elftest"
	"github.com/fpstack/fpstack/internal/testprog"
)

func TestSectionCannotClaimTooMuch(t *testing.T) {
	for packed, claimed := range map[int]uint64{100: 1033 * 100, 1 << 20: 129 << 20, 33 << 20: maxInflated + 1} {
		c := &Content{size: claimed, packed: make([]byte, packed), method: elf.COMPRESS_ZLIB}
		testprog.Capped(t, 1, func() { c.All() })
		if c.buffer != nil || c.err == nil || !strings.Contains(c.err.Error(), "over the limit") {
			t.Errorf("%d bytes were set aside for %d, with error %v", len(c.buffer), packed, c.err)
		}
	}
}

// endless is memory that holds a file, and then zeros for ever.
type endless []byte

func (e endless) ReadAt(p []byte, offset int64) (int, error) {
	clear(p[copy(p, from(e, uint64(offset))):])
	return len(p), nil
}

func TestCopyFromMemoryIsBounded(t *testing.T) {
	f, err := FromMemory(endless(elftest.Build()), 0)
	if err != nil {
		t.Fatal(err)
	}
	const left = 2 << 20
	f.memory.copied = maxCopied - left // as by earlier segments
	testprog.Capped(t, 8, func() {
		if got := f.Bytes(0); len(got) != left || !bytes.HasPrefix(got, []byte(elf.ELFMAG)) {
			t.Errorf("%d bytes were copied", len(got))
		}
	})
}

func TestFirstOfManySections(t *testing.T) {
	sections := make([]elftest.Section, 2*fewSections)
	sections[300], sections[400] = elftest.Section{Name: ".zdebug_x", Data: []byte("a")}, elftest.Section{Name: ".zdebug_x", Data: []byte("b")}
	f, err := Parse(elftest.Build(sections...))
	if err != nil || f.Section(".text") != nil || f.Section(".debug_x") == nil || string(f.Section(".debug_x").Raw) != "a" {
		t.Errorf("the sections are %v, with error %v", f.byName, err)
	}
}
