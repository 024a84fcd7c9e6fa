package patch

import (
	"cmp"
	"encoding/binary"
	"errors"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/fpstack/fpstack/internal/patch/handler"
	"github.com/fpstack/fpstack/internal/patch/rewrite"
	"github.com/fpstack/fpstack/regs"
	"github.com/fpstack/fpstack/vmem"
)

// An area holds trampolines, within reach of their modules. It starts with
// the handler's address, and then that of each place where a gate may be.
type area struct{ start, next uint64 }

const (
	areaSize     = 256 << 10
	gateSpacing  = 64
	mostGates    = 16
	mostAbove    = 64 // areas that are tried above a module
	areaPreamble = 8 * mostGates
)

func (a *area) gateAt(offset uint64) uint64 { return a.start + offset/gateSpacing*8 }

// areaFor returns one that has room, and that all between two addresses can reach.
func (p *Patcher) areaFor(low, high uint64, caller Caller) (*area, error) {
	reaches := func(start uint64) bool {
		return max(high, start+areaSize)-min(low, start) < rewrite.Reach(p.Arch)
	}
	for i := range p.areas {
		if a := &p.areas[i]; reaches(a.start) && a.next+2*rewrite.LongestTrampoline <= a.start+areaSize {
			return a, nil
		}
	}
	mappings, err := p.Mappings()
	if err != nil {
		return nil, err
	}
	// Go for arm64 has no room below it. Above, the furthest place leaves the most for a heap, which then goes on by mmap.
	starts, furthest := freeRanges(mappings, low), (low+rewrite.Reach(p.Arch)-2*areaSize)&^(areaSize-1)
	for start := furthest; start > high && furthest-start < mostAbove*areaSize && p.Arch == regs.ARM64; start -= areaSize {
		if !slices.ContainsFunc(mappings, func(m vmem.Mapping) bool { return m.Start < start+areaSize && start < m.End }) {
			starts = append(starts, start)
		}
	}
	for _, start := range starts {
		if !reaches(start) {
			continue
		}
		// A kernel that does not know the flag takes the address as a hint.
		got, err := caller.Syscall(mmap(p.Arch), start, areaSize, readExecute, anonymous|unix.MAP_FIXED_NOREPLACE, noFile, 0)
		if err != nil {
			return nil, err
		}
		var preamble []byte
		for gate := range uint64(mostGates) {
			preamble = binary.LittleEndian.AppendUint64(preamble, p.base+gate*gateSpacing)
		}
		p.areas = append(p.areas, area{got, got + areaPreamble})
		return &p.areas[len(p.areas)-1], errors.Join(p.note(entry{Kind: areaEntry, Addr: got}), p.write(got, preamble))
	}
	return nil, errors.New("no addresses are free near its module")
}

// freeRanges returns where an area could go, the nearest to an address first. Each is just
// below a mapping, so the heap can still grow upwards, and never below the main stack.
func freeRanges(mappings vmem.Map, near uint64) (starts []uint64) {
	const lowest, alignment, heapRoom = 1 << 20, 64 << 10, 1 << 30
	end := uint64(lowest)
	for _, m := range mappings {
		if start := (m.Start - areaSize) &^ (alignment - 1); m.Start >= areaSize && start >= end && m.Path != "[stack]" && m.Path != "[heap]" && m.Path != "[vsyscall]" {
			starts = append(starts, start)
		}
		end = max(end, m.End)
		if m.Path == "[heap]" {
			end += heapRoom
		}
	}
	distance := func(start uint64) uint64 { return max(start, near) - min(start, near) }
	slices.SortFunc(starts, func(a, b uint64) int { return cmp.Compare(distance(a), distance(b)) })
	return starts
}

// Runs reports whether an address is in the handler or a trampoline.
func (p *Patcher) Runs(pc uint64) bool {
	return pc-p.base < handler.JournalAt || slices.ContainsFunc(p.areas, func(a area) bool { return pc-a.start < areaSize })
}
