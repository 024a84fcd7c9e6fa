package core

import (
	"bytes"
	"debug/elf"
	"slices"
	"strings"
	"testing"

	"github.com/fpstack/fpstack/internal/elfview"
	"github.com/fpstack/fpstack/internal/elfview/elftest"
	"github.com/fpstack/fpstack/internal/testprog"
	"github.com/fpstack/fpstack/regs"
)

func note(kind uint32, body []byte) []byte {
	return elftest.Bytes(uint32(5), uint32(len(body)), kind, "CORE\x00\x00\x00\x00", body)
}

func wantWarning(t *testing.T, f *File, text string) {
	t.Helper()
	if !strings.Contains(strings.Join(f.Warnings, "\n"), text) {
		t.Errorf("no warning says %q: %q", text, f.Warnings)
	}
}

func TestTooLargeIsRefused(t *testing.T) {
	header := elf.Header64{Type: uint16(elf.ET_CORE), Machine: uint16(elf.EM_X86_64), Phoff: 64, Phnum: 0xffff, Shoff: 64}
	copy(header.Ident[:], elf.ELFMAG+"\x02\x01\x01")
	const windowOf256MiB = (28 - 10) << 3
	for want, data := range map[string][]byte{
		"segments are more than the limit": elftest.Bytes(header, elf.Section64{Info: elfview.MaxSegments + 1}),
		"zstd window is over the limit":    elftest.Bytes("\x28\xb5\x2f\xfd", 0, windowOf256MiB, 4<<3|1, 0, 0, elf.ELFMAG),
	} {
		testprog.Capped(t, 4, func() {
			if _, err := Open(write(t, data), Options{}); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want %q", err, want)
			}
		})
	}
}

func TestTooManyThreads(t *testing.T) {
	f := &File{Arch: regs.AMD64, Threads: make([]Thread, maxThreads-1, maxThreads)}
	testprog.Capped(t, 1, func() { f.readNotes(bytes.Repeat(note(noteStatus, make([]byte, 336)), 100)) })
	if wantWarning(t, f, "only the first"); len(f.Threads) != maxThreads || !f.Partial {
		t.Errorf("%d threads", len(f.Threads))
	}
}

func TestTooManyFiles(t *testing.T) {
	f, list := &File{Arch: regs.AMD64}, make([]byte, 8*(2+3*(elfview.MaxSegments+1)))
	le.PutUint64(list, elfview.MaxSegments+1)
	testprog.Capped(t, 1, func() { f.readFiles(list) })
	wantWarning(t, f, "list of mapped files")
}

func TestEndlessPathIsCut(t *testing.T) {
	f := &File{Arch: regs.AMD64}
	f.readFiles(elftest.Bytes(uint64(1), make([]byte, 4*8), strings.Repeat("/a", maxPath)))
	if path := f.files[0].Path; len(path) > maxPath+3 || !strings.HasSuffix(path, "...") {
		t.Errorf("a path of %d bytes", len(path))
	}
}

func TestFewWarnings(t *testing.T) {
	f := &File{Arch: regs.AMD64}
	if f.readNotes(bytes.Repeat(note(noteStatus, nil), 1000)); len(f.Warnings) != maxWarnings {
		t.Errorf("%d warnings", len(f.Warnings))
	}
}

// Only the library at the end of the loader's list has a name, so a warning tells that the list was followed that far.
func TestTooManyLibraries(t *testing.T) {
	const base, debug, name, list, entrySize = uint64(0x1000), 32, 48, 64, 32
	exe := &module{Header: &elfview.Header{Programs: []elfview.Segment{{Type: elf.PT_DYNAMIC, Vaddr: base}, {Type: elf.PT_INTERP, Vaddr: 1}}}}
	for count, want := range map[uint64]int{maxLibraries: 1, maxLibraries + 1: 0} {
		memory := elftest.Bytes([]uint64{uint64(elf.DT_DEBUG), base + debug, 0, 0, 1, base + list}, "/nonexistent.so\x00")
		for i := range count - 1 {
			memory = append(memory, elftest.Bytes([]uint64{0, 0, 0, base + list + (i+1)*entrySize})...)
		}
		f := &File{Arch: regs.AMD64, data: slices.Concat(memory, elftest.Bytes([]uint64{0, base + name, 0, 0}))}
		f.addSegment(elfview.Segment{Vaddr: base, FileSize: uint64(len(f.data)), MemSize: uint64(len(f.data))})
		testprog.Capped(t, 4, func() { f.addLibraries(exe, Options{}) })
		if len(f.Warnings) != want {
			t.Errorf("with %d libraries: %q", count, f.Warnings)
		}
	}
}
