package debuginfo

import (
	"runtime"
	"slices"
	"sync"

	"github.com/fpstack/fpstack/internal/elfview"
)

// A unitMap finds the unit of an address: by .debug_aranges, and by asking the
// units which that leaves out. Clang's are left out, and a program can mix compilers.
type unitMap struct {
	listed   spans[uint64] // to the offsets of units
	isListed map[uint64]bool
	nextSet  uint64 // the offset in .debug_aranges of what has not been read
	swept    spans[uint64]
	next     int // the first unit that the sweep has not come to
}

// listedUnit reads .debug_aranges only as far as the first unit that has vaddr.
func (d *Data) listedUnit(vaddr uint64) (start uint64, ok bool) {
	m, section := &d.units, d.main.aranges
	start, ok = m.listed.find(vaddr)
	for !ok && m.nextSet < section.Size() {
		c := cursorAt(section, m.nextSet, maxUnitHeader)
		end, offsetSize := c.length()
		c.data = section.Prefix(end)
		c.limit(end)
		version, unit, size, segment := c.fixed(2), c.fixed(offsetSize), c.fixed(1), c.byte()
		if c.failed || version != 2 || (size != 4 && size != 8) || segment != 0 {
			m.nextSet = section.Size() // the rest is damaged, so sweep asks the units instead
			break
		}
		c.bytes(-(c.at - m.nextSet) % (2 * size))
		for c.more() {
			if low, length := c.fixed(size), c.fixed(size); d.isLive(low, low+length) && d.spend(rangeCost) {
				m.listed.add(low, low+length, unit)
				start, ok = unit, ok || vaddr-low < length
			}
		}
		m.isListed[unit], m.nextSet = true, end
	}
	return start, ok
}

// sweep asks units for their addresses until one has vaddr.
func (d *Data) sweep(vaddr uint64) (start uint64, ok bool) {
	m, list := &d.units, d.main.info()
	if start, ok := m.swept.find(vaddr); ok {
		return start, true
	}
	for {
		start, ok = list.startOf(m.next)
		if !ok {
			return 0, false
		}
		m.next++
		if m.isListed[start] {
			continue
		}
		u := list.at(start)
		if u == nil || u.typeOffset != 0 {
			continue
		}
		ranges, work := u.Root().appendRanges(nil)
		if !d.spend(work) {
			return 0, false
		}
		for _, r := range ranges {
			m.swept.add(r[0], r[1], start)
		}
		if covers(ranges, vaddr) {
			return start, true
		}
	}
}

func covers(ranges [][2]uint64, vaddr uint64) bool {
	return slices.ContainsFunc(ranges, func(r [2]uint64) bool { return r[0] <= vaddr && vaddr < r[1] })
}

// unitAt returns the unit that describes vaddr, or nil.
func (d *Data) unitAt(vaddr uint64) *Unit {
	if d == nil {
		return nil
	}
	start, ok := d.listedUnit(vaddr)
	if !ok {
		start, ok = d.sweep(vaddr)
	}
	if !ok {
		return nil
	}
	if u := d.main.info().at(start); u != nil {
		return u.unsplit()
	}
	return nil
}

// IsCostly reports whether looking for vaddr may mean going through many megabytes of units.
func (d *Data) IsCostly(vaddr uint64) bool {
	const large = 8 << 20
	_, listed := d.listedUnit(vaddr)
	return !listed && d.main.info().section.Size() > large
}

// Prepare inflates, side by side, about as much of each section as naming these addresses will need.
func (d *Data) Prepare(vaddrs []uint64) {
	f := d.main
	info := f.info().section
	if !info.Compressed() {
		return
	}
	var starts []uint64
	for _, vaddr := range vaddrs {
		if start, ok := d.listedUnit(vaddr); ok && start < info.Size() {
			starts = append(starts, start)
		}
	}
	const worthAThread = 256 << 10
	slices.Sort(starts)
	starts = slices.Compact(starts)
	if len(starts) == 0 || starts[len(starts)-1] < info.Inflated()+worthAThread {
		return
	}
	var others sync.WaitGroup
	defer others.Wait()
	if runtime.NumCPU() > 1 { // with one, a guess could only inflate too much
		// The linker puts the units' parts in the same order in every section.
		share := float64(starts[len(starts)-1]) / float64(info.Size())
		others.Go(func() {
			for _, section := range []*elfview.Content{f.line, f.abbrev, f.str, f.lineStr, f.rnglists, f.ranges} {
				section.Prefix(uint64(share * float64(section.Size())))
			}
		})
	}
	for _, start := range starts {
		info.Seek(start, start+maxUnitHeader)
		if u := f.info().at(start); u != nil {
			info.Seek(start, u.end)
		}
	}
}
