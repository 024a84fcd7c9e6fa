package flow

// Generated is a stretch of generated code, taken for one function. It implements [Code].
type Generated struct {
	Start uint64
	Code  []byte
	Entry uint64 // where the function is called; zero if unknown
}

// Bytes implements [Code].
func (g *Generated) Bytes(addr uint64) []byte {
	return g.Code[min(addr-g.Start, uint64(len(g.Code))):]
}

// Span implements [Code].
func (g *Generated) Span() (start, end uint64) { return g.Start, g.Start + uint64(len(g.Code)) }

// Function implements [Code].
func (g *Generated) Function(uint64) Extent {
	start, end := g.Span()
	return Extent{Start: start, End: end, Known: true, Entry: g.Entry}
}

// Import implements [Code].
func (*Generated) Import(uint64) string { return "" }

// GOT implements [Code].
func (*Generated) GOT() uint64 { return 0 }
