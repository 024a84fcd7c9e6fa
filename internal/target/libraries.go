package target

import (
	"bytes"
	"encoding/hex"
	"io"
	"path"
	"slices"
	"strings"

	"github.com/fpstack/fpstack/internal/elfview"
	"github.com/fpstack/fpstack/internal/lang"
	"github.com/fpstack/fpstack/ptrace"
	"github.com/fpstack/fpstack/symbols"
	"github.com/fpstack/fpstack/vmem"
)

// A library can be unloaded, and another loaded at the same address, between a capture and our
// reading of the mappings. The other would unwind and be named with no sign of error. So while the
// thread is held, the first page of each library that its stack points into is copied too. That page
// has the build ID, and a frame counts only if it is the page of the file that we take it to be in.

const (
	headerSize = 4096
	// mostHeaders bounds the pause, and so the libraries that one stack can be in.
	mostHeaders = 64
)

// libraries is the code that dlclose could take away, in order of address.
type libraries []library

type library struct {
	header     uint64 // the address of the file's first page
	start, end uint64 // of its code
}

// IsCLibrary reports whether a file is the C library or its loader. They are never unloaded, which spares most programs the copies.
func IsCLibrary(file string) bool {
	name := path.Base(file)
	return strings.HasPrefix(name, "libc.so.") || strings.HasPrefix(name, "libc-2.") || strings.HasPrefix(name, "ld-")
}

func (all *libraries) update(space *symbols.Space) {
	*all = (*all)[:0]
	main := space.Main()
	var first *vmem.Mapping
	for i := range space.Map() {
		m := &space.Map()[i]
		if m.Inode != 0 && m.Offset == 0 && (first == nil || first.Inode != m.Inode || space.Map()[i-1].End != m.Start) {
			first = m
		}
		if m.Perm&vmem.Exec == 0 || first == nil || first.Inode != m.Inode || IsCLibrary(m.Path) || main != nil && m.Path == main.Path {
			continue
		}
		header := first.Start
		if m.Deleted && first == m { // it may be a copy of another file's code, as on huge pages
			if image := space.Find(m.Start); image != nil {
				header = image.Start
			}
		}
		*all = append(*all, library{header, m.Start, m.End})
	}
}

// find returns the library whose code holds addr, or nil.
func (all libraries) find(addr uint64) *library {
	if len(all) == 0 || addr < all[0].start || addr >= all[len(all)-1].end {
		return nil
	}
	low, high := 0, len(all)
	for low < high {
		if middle := (low + high) / 2; all[middle].end <= addr {
			low = middle + 1
		} else {
			high = middle
		}
	}
	if addr < all[low].start {
		return nil
	}
	return &all[low]
}

// headers is the first pages that were copied with one thread.
type headers struct {
	addrs []uint64
	pages [][headerSize]byte
}

// reserve makes room, since the capture itself may not allocate.
func (h *headers) reserve(libraries int) {
	if room := min(libraries, mostHeaders); room > len(h.pages) {
		h.addrs, h.pages = make([]uint64, 0, room), make([][headerSize]byte, room)
	}
}

func (h *headers) copy(memory io.ReaderAt, addr uint64) {
	if len(h.addrs) == len(h.pages) || slices.Contains(h.addrs, addr) {
		return
	}
	page := h.pages[len(h.addrs)][:]
	n, _ := memory.ReadAt(page, int64(addr)) // what is missing will not compare equal
	clear(page[n:])
	h.addrs = append(h.addrs, addr)
}

// copyHeaders runs while the thread is held.
func (l *Live) copyHeaders(t *Thread, c *ptrace.Capture) {
	const longestScan = 16 << 10
	h, arch := &l.session.headers, c.Regs.Arch
	h.addrs = h.addrs[:0]
	if len(l.libraries) == 0 {
		return
	}
	for _, header := range t.libraries {
		h.copy(l.Process, header)
	}
	pointsAt := func(addr uint64) {
		if library := l.libraries.find(addr); library != nil {
			h.copy(l.Process, library.header)
		}
	}
	pointsAt(c.Regs.PC())
	words := c.Stack.Bytes(c.Regs.SP())
	for words = words[:min(len(words), longestScan)]; len(words) >= arch.WordSize; words = words[arch.WordSize:] {
		pointsAt(arch.Word(words))
	}
}

// firstUnproved returns the index of the first frame that the last capture does not prove to be in its image, or -1.
// The thread's next capture will copy the headers that this one lacked.
func (l *Live) firstUnproved(t *Thread, frames []lang.Frame) int {
	h, first := &l.session.headers, -1
	var last *symbols.Image
	for i := range frames {
		image := frames[i].Image
		if image == last || image == nil {
			continue
		}
		last = image
		library := l.libraries.find(frames[i].Address())
		if library == nil {
			continue
		}
		at := slices.Index(h.addrs, library.header)
		if at < 0 && !slices.Contains(t.libraries, library.header) {
			t.libraries = append(t.libraries[max(len(t.libraries)+1-mostHeaders, 0):], library.header)
		}
		if first < 0 && (at < 0 || !isHeaderOf(h.pages[at][:], image)) {
			first = i
		}
	}
	return first
}

func isHeaderOf(page []byte, image *symbols.Image) (same bool) {
	// A file that was cut short proves nothing.
	_ = elfview.Guard(func() {
		want := image.Bytes(image.Start - image.Bias)
		want = want[:min(len(want), len(page))]
		same = bytes.HasPrefix(page, want)
		if !same { // the page may have code in it, which a debugger or the program has patched
			id, _ := hex.DecodeString(image.BuildID())
			same = len(id) > 0 && bytes.Contains(page, id)
		}
	})
	return same
}
