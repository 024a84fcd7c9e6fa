package debuginfo

import (
	"cmp"
	"slices"
	"sort"
)

// maxOverlap bounds how many spans before an address are asked whether they reach it.
const maxOverlap = 1024

// scansBeforeSort is about how many scans cost as much as a sort.
const scansBeforeSort = 64

// spans maps ranges of addresses, which may overlap, to things.
type spans[T any] struct {
	all    []span[T]
	sorted int // how many of them are in order
	scans  int // since they were last sorted
}

type span[T any] struct {
	low, high uint64
	reach     uint64 // the highest end of this span and all before it
	of        T
}

func (s *spans[T]) add(low, high uint64, of T) {
	s.all = append(s.all, span[T]{low: low, high: high, of: of})
}

// find returns the thing whose range starts nearest below vaddr; of equals, the first that was added.
func (s *spans[T]) find(vaddr uint64) (found T, ok bool) {
	if s.sorted != len(s.all) {
		s.scans++
		if s.scans <= scansBeforeSort {
			return s.scan(vaddr)
		}
		s.sort()
	}
	after := sort.Search(len(s.all), func(i int) bool { return s.all[i].low > vaddr })
	var start uint64
	for i := after - 1; i >= max(0, after-maxOverlap) && s.all[i].reach > vaddr && s.all[i].low >= start; i-- {
		if at := &s.all[i]; vaddr < at.high {
			found, ok, start = at.of, true, at.low
		}
	}
	return found, ok
}

func (s *spans[T]) scan(vaddr uint64) (found T, ok bool) {
	var start uint64
	for i := range s.all {
		if at := &s.all[i]; at.low <= vaddr && vaddr < at.high && (!ok || at.low > start) {
			found, ok, start = at.of, true, at.low
		}
	}
	return found, ok
}

func (s *spans[T]) sort() {
	// Until reach is worked out, it holds the order of adding: a stable sort is several times slower.
	for i := range s.all {
		s.all[i].reach = uint64(i)
	}
	slices.SortFunc(s.all, func(a, b span[T]) int { return cmp.Or(cmp.Compare(a.low, b.low), cmp.Compare(a.reach, b.reach)) })
	var reach uint64
	for i := range s.all {
		reach = max(reach, s.all[i].high)
		s.all[i].reach = reach
	}
	s.sorted, s.scans = len(s.all), 0
}
