package symbols

import "slices"

// A Call is one function at an address, physical or inlined. Its text is untrusted.
type Call struct {
	Function string // demangled, in full
	Short    string // without parameters and template arguments
	File     string
	Line     int
}

// Name returns the calls at each address, innermost first: all but the last are
// inlined. There are none where nothing is known. For a return address, pass vaddr-1.
// One large batch costs much less than many small ones.
func (m *Module) Name(vaddrs []uint64) [][]Call {
	named := make([][]Call, len(vaddrs))
	if len(vaddrs) == 0 || !m.intact() {
		return named
	}
	sorted := slices.Compact(slices.Sorted(slices.Values(vaddrs)))
	calls := make([][]Call, len(sorted))
	m.read(func() {
		for i, e := range m.tables().cover(sorted) {
			if e.table != nil {
				full, short := Demangle(m.symbol(e).Name)
				calls[i] = []Call{{Function: full, Short: short}}
			}
		}
	})
	for i, vaddr := range vaddrs {
		j, _ := slices.BinarySearch(sorted, vaddr)
		named[i] = calls[j]
	}
	return named
}
