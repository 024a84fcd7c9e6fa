package python

// lineAt returns the line of the instruction that lies offset bytes into a
// function's bytecode, or 0 if it has none. A negative offset means that the
// function has yet to start.
func lineAt(v version, table []byte, firstLine, offset int) int {
	switch {
	case offset < 0:
		return firstLine
	case v < v3_10:
		return lineFromSteps(table, firstLine, offset)
	case v < v3_11:
		return lineFromRanges(table, firstLine, offset)
	}
	return lineFromLocations(table, firstLine, offset)
}

// lineFromSteps reads co_lnotab: pairs of a distance in bytes, and the change of line from there on.
func lineFromSteps(table []byte, line, offset int) int {
	for ; len(table) >= 2; table = table[2:] {
		offset -= int(table[0])
		if offset < 0 {
			break
		}
		line += int(int8(table[1]))
	}
	return line
}

// lineFromRanges reads 3.10's table: pairs of a length in bytes, and the change of line within it.
func lineFromRanges(table []byte, line, offset int) int {
	const noLine = -128
	for ; len(table) >= 2; table = table[2:] {
		change := int(int8(table[1]))
		if change != noLine {
			line += change
		}
		offset -= int(table[0])
		if offset < 0 {
			if change == noLine {
				return 0
			}
			return line
		}
	}
	return 0
}

// lineFromLocations reads the table of 3.11 and later. Only the first byte of an
// entry has its top bit set; it gives the entry's form and how many two-byte
// units it covers. The bytes that follow are columns, but for two of the forms.
func lineFromLocations(table []byte, line, offset int) int {
	const sameLine, twoLinesOn, noColumns, long, noLine = 10, 12, 13, 14, 15
	for i, head := range table {
		if head&0x80 == 0 {
			continue
		}
		form := int(head >> 3 & 15)
		switch {
		case form >= sameLine && form <= twoLinesOn:
			line += form - sameLine
		case form == noColumns || form == long:
			line += signedVarint(table[i+1:])
		}
		offset -= 2 * int(head&7+1)
		if offset < 0 {
			if form == noLine {
				return 0
			}
			return line
		}
	}
	return 0
}

// signedVarint decodes six bits a byte, lowest first; the lowest of all is the sign.
func signedVarint(data []byte) int {
	value := 0
	for i, b := range data[:min(len(data), 6)] {
		value |= int(b&63) << (6 * i)
		if b&64 == 0 {
			break
		}
	}
	if value&1 != 0 {
		return -(value >> 1)
	}
	return value >> 1
}
