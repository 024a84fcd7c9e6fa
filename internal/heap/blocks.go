package heap

import (
	"cmp"
	"math/rand/v2"
	"os"
	"slices"
	"time"

	"github.com/fpstack/fpstack/internal/lang"
	"github.com/fpstack/fpstack/internal/patch/handler"
	"github.com/fpstack/fpstack/internal/probe"
	"github.com/fpstack/fpstack/internal/probe/engine"
)

// An amount is an estimate, unless every allocation was seen.
type amount struct{ objects, bytes float64 }

func (a *amount) add(b amount, sign float64) {
	a.objects += sign * b.objects
	a.bytes += sign * b.bytes
}

// An account is what one stack has allocated.
type account struct {
	allocated, inUse amount
	// oldest and newest are when the blocks were born that were never freed, of which there are survivors.
	oldest, newest time.Duration
	survivors      int
}

// A ledger has an account for each sample of the profile.
type ledger struct {
	accounts []account
	total    account
	thinned  bool
}

func (l *ledger) book(b block, allocated, inUse float64) {
	for int(b.sample) >= len(l.accounts) {
		l.accounts = append(l.accounts, account{})
	}
	for _, a := range []*account{&l.accounts[b.sample], &l.total} {
		a.allocated.add(b.amount, allocated)
		a.inUse.add(b.amount, inUse)
	}
}

// A block is an allocation that was sampled, with all those that it stands for.
type block struct {
	amount
	born   time.Duration
	sample int32
}

// A mapping is anonymous memory that the program has mapped for itself.
type mapping struct {
	start, end uint64
	block
}

// A heap is the sampled blocks of one address space.
type heap struct {
	ledger   *ledger
	buffer   *handler.Buffer // nil with breakpoints
	blocks   map[uint64]block
	mappings []mapping // in order of address
	rate     rate

	allocators []codeRange // the functions that have been seen to run
	libraries  []uint64    // the biases of the libraries that have one
}

type codeRange struct{ start, end uint64 }

// mostBlocks bounds the memory that one process's blocks take of ours.
const mostBlocks = 1 << 20

func newHeap(l *ledger) *heap { return &heap{ledger: l, blocks: map[uint64]block{}} }

func (h *heap) noteAllocator(hit *engine.Hit) {
	code := codeRange{hit.Bias + hit.Point.Addr, hit.Bias + hit.Point.Addr + hit.Point.Size}
	if hit.Point.Allocator.Maps || slices.Contains(h.allocators, code) {
		return
	}
	h.allocators = append(h.allocators, code)
	if !hit.Point.InProgram {
		h.libraries = append(h.libraries, hit.Bias)
	}
}

// isInternal reports whether a stack is an allocator's own call, whose memory is counted where it is given out.
func (h *heap) isInternal(a *probe.Allocator, frames []lang.Frame) bool {
	for i := 1; i < len(frames); i++ {
		f := &frames[i]
		if a.Maps && i == 1 && f.Image != nil && slices.Contains(h.libraries, f.Image.Bias) {
			return true
		}
		if slices.ContainsFunc(h.allocators, func(code codeRange) bool { return f.Address()-code.start < code.end-code.start }) {
			return true
		}
	}
	return false
}

// allocated takes a new block. tracked says that the handler knows of it already.
func (h *heap) allocated(addr uint64, b block, tracked bool) {
	// If it came at the same moment, it is the same block from the allocator that this one has jumped to.
	if old := h.free(addr, true); old.objects > 0 && old.born == b.born {
		h.ledger.book(old, -1, 0)
		tracked = true
	}
	// A mapping that blocks come from is an allocator's.
	if i, found := h.mappingAt(addr); found {
		h.ledger.book(h.mappings[i].block, -1, -1)
		h.mappings = slices.Delete(h.mappings, i, i+1)
	}
	h.ledger.book(b, 1, 0)
	h.keep(addr, b, tracked)
	if len(h.blocks) > mostBlocks {
		h.thin()
	}
}

func (h *heap) keep(addr uint64, b block, tracked bool) {
	h.blocks[addr] = b
	h.ledger.book(b, 0, 1)
	if !tracked {
		h.buffer.Track(addr, 1)
	}
}

// free returns the block that was at an address, which is zero if none was sampled.
// untracked says that the handler need not be told.
func (h *heap) free(addr uint64, untracked bool) block {
	b, sampled := h.blocks[addr]
	if sampled {
		delete(h.blocks, addr)
		h.ledger.book(b, 0, -1)
	}
	if sampled && !untracked {
		h.buffer.Track(addr, -1)
	}
	return b
}

func (h *heap) freeAll() {
	for addr := range h.blocks {
		h.free(addr, true)
	}
	h.unmap(0, 1<<63)
}

// thin forgets half of the smaller blocks at random, and has the rest stand for twice as many.
func (h *heap) thin() {
	var total float64
	for _, b := range h.blocks {
		total += b.bytes
	}
	small := 2 * total / float64(len(h.blocks))
	for addr, b := range h.blocks {
		switch {
		case b.bytes > small:
		case rand.N(2) == 0:
			h.free(addr, true) // the handler forgets it when it is freed
		default:
			h.ledger.book(b, 0, 1)
			b.add(b.amount, 1)
			h.blocks[addr] = b
		}
	}
	h.ledger.thinned = true
}

// mappingAt returns the index of the first mapping that ends after an address, and whether it holds it.
func (h *heap) mappingAt(addr uint64) (int, bool) {
	i, _ := slices.BinarySearchFunc(h.mappings, addr+1, func(m mapping, end uint64) int { return cmp.Compare(m.end, end) })
	return i, i < len(h.mappings) && h.mappings[i].start <= addr
}

func wholePages(size uint64) uint64 {
	page := uint64(os.Getpagesize())
	return (size + page - 1) &^ (page - 1)
}

func (h *heap) mapped(start, size uint64, b block) {
	size = wholePages(size)
	h.unmap(start, size) // it may take the place of others
	if b.sample != noSample && len(h.mappings) < mostBlocks {
		b.amount = amount{1, float64(size)}
		i, _ := h.mappingAt(start)
		h.mappings = slices.Insert(h.mappings, i, mapping{start, start + size, b})
		h.ledger.book(b, 1, 1)
	}
}

// unmap reports whether any part of the range was known.
func (h *heap) unmap(start, size uint64) (known bool) {
	end := start + wholePages(size)
	for i, _ := h.mappingAt(start); i < len(h.mappings) && h.mappings[i].start < end; known = true {
		m := h.mappings[i]
		h.ledger.book(m.block, 0, -1)
		h.mappings = slices.Delete(h.mappings, i, i+1)
		for _, rest := range []mapping{{m.start, start, m.block}, {end, m.end, m.block}} {
			if rest.start < rest.end {
				rest.bytes = float64(rest.end - rest.start)
				h.ledger.book(rest.block, 0, 1)
				h.mappings = slices.Insert(h.mappings, i, rest)
				i++
			}
		}
	}
	return known
}

// settle notes the ages of the blocks that are left.
func (h *heap) settle() {
	note := func(b block) {
		a := &h.ledger.accounts[b.sample]
		if a.survivors == 0 {
			a.oldest = b.born
		}
		a.oldest, a.newest, a.survivors = min(a.oldest, b.born), max(a.newest, b.born), a.survivors+1
	}
	for _, b := range h.blocks {
		note(b)
	}
	for _, m := range h.mappings {
		note(m.block)
	}
}
