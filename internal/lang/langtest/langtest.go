// Package langtest gives the tests of runtimes a real process, its memory with damage, and a check of its samples.
package langtest

import (
	"crypto/subtle"
	"encoding/binary"
	"io"
	"testing"
	"testing/synctest"

	"github.com/fpstack/fpstack/internal/lang"
	"github.com/fpstack/fpstack/ptrace"
	"github.com/fpstack/fpstack/symbols"
)

// Describe opens a live process. Its Memory is a [ptrace.Process].
func Describe(t testing.TB, pid int) lang.Process {
	t.Helper()
	process, err := ptrace.Open(pid)
	if err != nil {
		t.Fatal(err)
	}
	cache := symbols.NewCache(symbols.Options{NoLines: true})
	t.Cleanup(func() { _, _ = cache.Close(), process.Close() })
	mappings, err := process.Mappings()
	if err != nil {
		t.Fatal(err)
	}
	space := cache.NewSpace(symbols.Target{Arch: process.Arch(), Memory: process, Proc: process.Dir()}, mappings)
	return lang.Process{
		PID: pid, Arch: process.Arch(), Space: space, Memory: process,
		LocalID: func(tid int) int { return tid }, Warn: func(string) {},
	}
}

// Remember returns memory in which each page stays as it was when first read.
// A fuzzer then makes few system calls, and gets the same result from the same input.
// After seal, no other page can be read, so a damaged size fails at once.
func Remember(memory io.ReaderAt) (kept io.ReaderAt, seal func()) {
	r := &remembered{from: memory}
	return r, func() { r.from = nil }
}

type remembered struct {
	from  io.ReaderAt
	pages lang.Cache[int64, []byte]
}

func (r *remembered) ReadAt(data []byte, addr int64) (n int, err error) {
	const size = 4096
	for n < len(data) {
		at := addr + int64(n)
		start := at &^ (size - 1)
		page, known := r.pages[start]
		if !known && r.from != nil {
			page = make([]byte, size)
			if _, err := r.from.ReadAt(page, start); err != nil {
				page = nil
			}
			r.pages.Put(start, page)
		}
		if page == nil {
			return n, io.EOF
		}
		n += copy(data[n:], page[at-start:])
	}
	return n, nil
}

// Damaged is memory with some words changed, since random bytes would fail a runtime's first check.
type Damaged struct {
	io.ReaderAt
	Edits []byte // as from Edit
	Reads int
}

const wordSize, editSize = 8, 10

// Edit appends the number of a read, the index of a word in it, and the bits to flip there.
func Edit(edits []byte, read, index byte, flip uint64) []byte {
	return binary.LittleEndian.AppendUint64(append(edits, read, index), flip)
}

// ReadAt implements [io.ReaderAt].
func (d *Damaged) ReadAt(data []byte, addr int64) (int, error) {
	n, err := d.ReaderAt.ReadAt(data, addr)
	for rest := d.Edits; len(rest) >= editSize && n >= wordSize; rest = rest[editSize:] {
		if rest[0] == byte(d.Reads) {
			word := data[int(rest[1])%(n/wordSize)*wordSize:][:wordSize]
			subtle.XORBytes(word, word, rest[2:editSize])
		}
	}
	d.Reads++
	return n, err
}

// CheckAllowance checks that a search of a long table succeeds, and fails once the allowance is spent.
func CheckAllowance(t *testing.T, a *lang.Allowance, search func() bool) {
	t.Helper()
	if !search() {
		t.Fatal("the search failed at once")
	}
	// The clock stands still in there, so nothing is repaid however slow the search is.
	synctest.Test(t, func(t *testing.T) {
		*a = lang.Allowance{Warn: a.Warn}
		for size := int64(1 << 40); size >= 1<<10; size /= 2 {
			a.Afford(size)
		}
		if search() {
			t.Error("the search is not counted")
		}
	})
}
