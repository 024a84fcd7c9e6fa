package debuginfo

// A Row says that the code from an address on belongs to a line.
type Row struct {
	Address                            uint64
	Line                               uint32
	file                               uint32
	IsStmt, PrologueEnd, EpilogueBegin bool
}

const (
	lineExtended = iota
	lineCopy
	lineAdvancePC
	lineAdvanceLine
	lineSetFile
	_
	lineNegateStmt
	_
	lineConstAddPC
	lineFixedAdvancePC
	lineSetPrologueEnd
	lineSetEpilogueBegin

	lineEndSequence, lineSetAddress = 1, 2 // after lineExtended
)

// A lineProgram is the instructions that produce a unit's rows.
type lineProgram struct {
	code                  []byte
	step                  uint64 // the size of the shortest machine instruction
	isStmt                bool
	lineBase              int8
	lineRange, opcodeBase byte
	operands              []byte // how many each standard opcode takes, from opcode 1
}

func (p *lineProgram) parseHeader(c *cursor, version uint64) {
	p.step = c.fixed(1)
	if version >= 4 {
		c.byte() // operations per instruction, for VLIW
	}
	p.isStmt, p.lineBase, p.lineRange, p.opcodeBase = c.byte() != 0, int8(c.byte()), c.byte(), c.byte()
	p.operands = c.bytes(uint64(p.opcodeBase) - 1)
}

// run executes one sequence and returns its extent. It collects the rows unless rows is nil.
func (p *lineProgram) run(c *cursor, rows *[]Row) (low, high uint64) {
	row := Row{Line: 1, file: 1, IsStmt: p.isStmt}
	for started := false; c.more(); {
		switch opcode := c.byte(); {
		case opcode >= p.opcodeBase:
			special := opcode - p.opcodeBase
			row.Address += p.step * uint64(special/p.lineRange)
			row.Line += uint32(int32(p.lineBase) + int32(special%p.lineRange))
		case opcode == lineExtended:
			operation := cursor{data: c.bytes(c.unsigned())}
			switch operation.byte() {
			case lineEndSequence:
				return low, row.Address
			case lineSetAddress:
				row.Address = operation.fixed(uint64(len(operation.data)) - 1)
			}
			continue
		case opcode != lineCopy:
			p.change(&row, opcode, c)
			continue
		}
		if !started {
			low, started = row.Address, true
		}
		if rows != nil {
			*rows = append(*rows, row)
		}
		row.PrologueEnd, row.EpilogueBegin = false, false
	}
	return 0, 0
}

// change executes an instruction that produces no row.
func (p *lineProgram) change(row *Row, opcode byte, c *cursor) {
	switch opcode {
	case lineAdvancePC:
		row.Address += p.step * c.unsigned()
	case lineAdvanceLine:
		row.Line += uint32(c.signed())
	case lineSetFile:
		row.file = uint32(c.unsigned())
	case lineNegateStmt:
		row.IsStmt = !row.IsStmt
	case lineConstAddPC:
		row.Address += p.step * uint64((255-p.opcodeBase)/p.lineRange)
	case lineFixedAdvancePC:
		row.Address += c.fixed(2)
	case lineSetPrologueEnd:
		row.PrologueEnd = true
	case lineSetEpilogueBegin:
		row.EpilogueBegin = true
	default:
		for range p.operands[opcode-1] {
			c.unsigned()
		}
	}
}
