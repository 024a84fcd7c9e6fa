package symbols

import (
	"bytes"
	"debug/elf"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/fpstack/fpstack/internal/elfview"
	"github.com/fpstack/fpstack/internal/elfview/elftest"
	"github.com/fpstack/fpstack/internal/testprog"
)

func madeUp(t testing.TB, sections ...elftest.Section) *Module {
	f, err := elfview.Parse(elftest.Build(sections...))
	must(t, err)
	return NewCache(Options{}).newModule(f, "", location{&root{}, "/nonexistent/file"})
}

// withSymbols returns a module of these symbols, whose names are offsets in names.
func withSymbols(t testing.TB, names string, symbols []elf.Sym64, more ...elftest.Section) *Module {
	for i := range symbols {
		symbols[i].Shndx = 1
	}
	tables := []elftest.Section{{Name: ".strtab", Data: []byte(names)}, {Name: ".symtab", Data: elftest.Bytes(symbols), Link: 2}}
	return madeUp(t, append(tables, more...)...)
}

func TestInnermostOfOverlappingSymbols(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 200 {
		symbols := make([]elf.Sym64, 1+random.IntN(20))
		for i := range symbols {
			symbols[i] = elf.Sym64{Name: 1, Value: random.Uint64N(30), Size: 1 + random.Uint64N(15)}
		}
		m := withSymbols(t, "\x00f\x00", symbols)
		for turn := range uint64(2 * 50) { // the first few are scanned for
			vaddr, want := (7*turn)%50, Symbol{}
			for _, s := range symbols {
				if vaddr-s.Value < s.Size && (want.Size == 0 || s.Value > want.Addr || s.Value == want.Addr && s.Size < want.Size) {
					want = Symbol{Addr: s.Value, Size: s.Size}
				}
			}
			if got, _ := m.SymbolAt(vaddr); got.Addr != want.Addr || got.Size != want.Size {
				t.Fatalf("at %d of %v: %+v, not %+v", vaddr, symbols, got, want)
			}
		}
	}
}

func TestManyHugeSymbolsWithEndlessNames(t *testing.T) {
	const count = 10_000
	symbols, vaddrs := make([]elf.Sym64, count), make([]uint64, 1000)
	for i := range symbols {
		symbols[i] = elf.Sym64{Name: uint32(1 + i), Size: 1 << 30}
	}
	for i := range vaddrs {
		vaddrs[i] = uint64(i)
	}
	m := withSymbols(t, "\x00"+strings.Repeat("_", 200<<10)+"\x00", symbols, slices.Repeat([]elftest.Section{{Name: "x"}}, count)...)
	testprog.Capped(t, 64, func() {
		if name := m.Name(vaddrs)[999][0].Function; len(name) != maxMangled+1 {
			t.Errorf("the name is %.9q, of %d bytes", name, len(name))
		}
		if listed := slices.Collect(m.Symbols()); len(listed) == 0 || len(listed) == count {
			t.Errorf("%d symbols are listed", len(listed))
		}
	})
	wantWarning(t, m.Warnings(), "the rest are not listed")
}

const (
	xzStart = "\xfd7zXZ\x00\x00\x00\xff\x12\xd9\x41"
	// xzBlock is a block's header that asks for a dictionary of 64 MiB.
	xzBlock = "\x02\x00\x21\x01\x1c\x00\x00\x00\x10\xcf\x58\xcc"
)

func TestMiniDebugInfoIsBounded(t *testing.T) {
	const twoMiB, oneByte = "\xff\xff\xff\x00\x00\x5d\x00", "\x01\x00\x00x"
	testprog.Capped(t, 32, func() {
		m := madeUp(t, elftest.Section{Name: ".gnu_debugdata", Data: []byte(xzStart + xzBlock + strings.Repeat(twoMiB, 33) + "\x00")})
		m.Lookup("main")
		wantWarning(t, m.Warnings(), "over the limit of 64 MiB")
		data, err := unpackXZ([]byte(xzStart + strings.Repeat(xzBlock+oneByte+"\x00\x00\x00\x00", 1000) + "\x00"))
		if err != nil || !bytes.Equal(data, bytes.Repeat([]byte("x"), 1000)) {
			t.Errorf("tiny blocks give %d bytes, and %v", len(data), err)
		}
	})
}

func FuzzXZ(f *testing.F) {
	f.Add([]byte(tool(f, "", "xz", "--stdout", "-0", "--block-size=100", fixture("library.c"))))
	f.Fuzz(func(t *testing.T, packed []byte) {
		if data, err := unpackXZ(packed); len(data) > maxMiniDebugInfo || err != nil && data != nil {
			t.Errorf("%d bytes, with error %v", len(data), err)
		}
	})
}

func TestFewWarningsForAModule(t *testing.T) {
	m := madeUp(t)
	for i := range 10 {
		m.warn("number %d", i/2)
	}
	if got := m.Warnings(); len(got) != 4 || !strings.HasSuffix(got[3], "number 3") {
		t.Errorf("%q", got)
	}
}

func TestTooManyFiles(t *testing.T) {
	cache := NewCache(Options{})
	cache.held = slices.Repeat([]io.Closer{io.NopCloser(nil)}, maxHeld)
	if _, err := cache.Open("/bin/sh", ""); err == nil || !strings.Contains(err.Error(), "too many files") {
		t.Errorf("got %v", err)
	}
	must(t, cache.Close())
	_, err := cache.Open("/bin/sh", "")
	must(t, err)
	must(t, cache.Close())
}
