package vars

// A part is a stretch of a function's code.
type part int

const (
	body part = iota
	prologue
	epilogue
)

// partAt tells from the line table where in a function vaddr is.
func (e *entry) partAt(vaddr uint64) part {
	for i, span := range e.ranges() {
		if vaddr < span[0] || vaddr >= span[1] {
			continue
		}
		found, bodyStart, marked := body, uint64(0), false
		for n, row := range e.raw.Unit.Rows(span[0], span[1]) {
			// gcc marks no prologue: the body starts with the function's second statement.
			if row.PrologueEnd && !marked || n > 0 && row.IsStmt && bodyStart == 0 {
				bodyStart, marked = row.Address, row.PrologueEnd
			}
			if row.Address <= vaddr {
				found = body
				if row.EpilogueBegin {
					found = epilogue
				}
			}
		}
		if i == 0 && (vaddr < bodyStart || bodyStart == 0) {
			return prologue
		}
		return found
	}
	return body
}
